#include "workspace/git/index_file.hpp"

#include <algorithm>
#include <cstring>
#include <tuple>

#include "base/digest.hpp"
#include "base/failure.hpp"

namespace lockstep::git {
namespace {

void expectOfIndex(bool condition) {
  if (!condition) throw Failure(Fault::unsupported, "Git's index cannot be read.");
}

/// Takes big-endian fields off the front of some bytes.
struct FieldReader {
  std::string_view rest;

  std::string_view take(uint64_t count) {
    expectOfIndex(count <= rest.size());
    const std::string_view taken = rest.substr(0, count);
    rest.remove_prefix(count);
    return taken;
  }

  uint64_t number(size_t bytes) {
    uint64_t value = 0;
    for (const char byte : take(bytes)) value = value << 8U | static_cast<unsigned char>(byte);
    return value;
  }

  int64_t time() {
    const uint64_t seconds = number(4);
    return static_cast<int64_t>(seconds * 1'000'000'000 + number(4));
  }

  /// Seven bits to a byte, where each further byte also adds one.
  uint64_t varint() {
    uint64_t value = 0;
    while (true) {
      const uint64_t byte = number(1);
      value = value << 7U | (byte & 0x7FU);
      if ((byte & 0x80U) == 0) return value;
      expectOfIndex(++value < maxIndexBytes);
    }
  }

  std::string_view terminated() {
    const std::string_view text = take(rest.find('\0'));
    take(1);
    return text;
  }
};

IndexEntry readIndexEntry(FieldReader& in, uint64_t version, size_t idBytes,
                          std::string_view previousPath) {
  const size_t start = in.rest.size();
  IndexEntry entry;
  entry.changed = in.time();
  entry.modified = in.time();
  in.take(4);  // The device.
  entry.inode = static_cast<uint32_t>(in.number(4));
  in.take(12);  // The mode, owner and group.
  entry.size = static_cast<uint32_t>(in.number(4));
  std::memcpy(entry.id.bytes.data(), in.take(idBytes).data(), entry.id.bytes.size());
  const uint64_t flags = in.number(2);
  entry.stage = static_cast<uint8_t>(flags >> 12U & 3U);
  if (const bool extended = (flags & 0x4000U) != 0; extended) {
    entry.intentToAdd = (in.number(2) & 0x2000U) != 0;
  }
  if (version == 4) {
    const uint64_t dropped = in.varint();
    expectOfIndex(dropped <= previousPath.size());
    entry.path = previousPath.substr(0, previousPath.size() - dropped);
  }
  entry.path += in.terminated();
  if (version < 4) in.take((8 - (start - in.rest.size()) % 8) % 8);
  return entry;
}

struct IndexPart {
  std::vector<IndexEntry> entries;
  /// The `link` extension, which a split index has.
  std::string_view link;
};

IndexPart readIndexPart(std::string_view bytes, size_t idBytes) {
  // The checksum is passed over: git replaces the file whole, and may itself leave that as zeros.
  expectOfIndex(bytes.size() >= idBytes);
  FieldReader in{bytes.substr(0, bytes.size() - idBytes)};
  expectOfIndex(in.take(4) == "DIRC");
  const uint64_t version = in.number(4);
  const uint64_t count = in.number(4);
  constexpr size_t smallestEntry = 64;
  expectOfIndex(version >= 2 && version <= 4 && count <= in.rest.size() / smallestEntry);

  IndexPart part;
  part.entries.reserve(count);
  size_t pathBytes = 0;
  std::string_view previousPath;
  while (part.entries.size() < count) {
    part.entries.push_back(readIndexEntry(in, version, idBytes, previousPath));
    previousPath = part.entries.back().path;
    pathBytes += previousPath.size();
    expectOfIndex(pathBytes <= maxIndexBytes);
  }
  while (!in.rest.empty()) {
    const std::string_view name = in.take(4);
    const std::string_view body = in.take(in.number(4));
    const bool optional = name[0] >= 'A' && name[0] <= 'Z';
    expectOfIndex(optional || name == "link" || name == "sdir");
    if (name == "link") part.link = body;
  }
  return part;
}

/// The set bits of an EWAH bitmap, which must all be below `limit`.
std::vector<size_t> readSetBits(FieldReader& in, size_t limit) {
  constexpr uint64_t wordBits = 64;
  in.take(4);  // The number of bits.
  FieldReader words{in.take(in.number(4) * 8)};
  in.take(4);  // Where the last marker is.
  std::vector<size_t> positions;
  const auto add = [&](uint64_t position) {
    expectOfIndex(position < limit);
    positions.push_back(position);
  };
  uint64_t next = 0;
  while (!words.rest.empty()) {
    // A marker stands for a run of words of one bit, and counts the plain words that follow it.
    const uint64_t marker = words.number(8);
    const uint64_t run = (marker >> 1U & 0xFFFF'FFFFU) * wordBits;
    expectOfIndex(next + run <= limit + wordBits);
    for (uint64_t bit = 0; (marker & 1U) != 0 && bit < run; ++bit) add(next + bit);
    next += run;
    for (uint64_t plain = marker >> 33U; plain > 0; --plain, next += wordBits) {
      const uint64_t word = words.number(8);
      for (uint64_t bit = 0; bit < wordBits; ++bit) {
        if ((word >> bit & 1U) != 0) add(next + bit);
      }
    }
  }
  return positions;
}

/// A split index lists first what replaces entries of the shared one, and then what is new.
std::vector<IndexEntry> applySplitIndex(std::vector<IndexEntry> shared, std::vector<IndexEntry> own,
                                        FieldReader bitmaps) {
  auto next = own.begin();
  if (!bitmaps.rest.empty()) {
    const std::vector<size_t> deleted = readSetBits(bitmaps, shared.size());
    for (const size_t position : readSetBits(bitmaps, shared.size())) {
      expectOfIndex(next != own.end());
      next->path = std::move(shared[position].path);
      shared[position] = std::move(*next++);
    }
    for (const size_t position : deleted) shared[position].path.clear();
  }
  // In front, so that they are found before any that they supersede.
  shared.insert(shared.begin(), std::make_move_iterator(next), std::make_move_iterator(own.end()));
  return shared;
}

}  // namespace

std::vector<IndexEntry> parseIndexFile(std::string_view bytes, HashKind hash,
                                       const std::function<std::string(const std::string&)>& load) {
  const size_t idBytes = hash == HashKind::sha256 ? 32 : 20;
  IndexPart part = readIndexPart(bytes, idBytes);
  std::vector<IndexEntry> entries = std::move(part.entries);
  FieldReader link{part.link};
  const std::string_view sharedId = link.take(part.link.empty() ? 0 : idBytes);
  if (sharedId.find_first_not_of('\0') != std::string_view::npos) {
    const std::string shared = load("sharedindex." + toHex(sharedId));
    entries = applySplitIndex(readIndexPart(shared, idBytes).entries, std::move(entries), link);
  }
  std::erase_if(entries, [](const IndexEntry& entry) { return entry.path.empty(); });
  const auto before = [](const IndexEntry& one, const IndexEntry& other) {
    return std::tie(one.path, one.stage) < std::tie(other.path, other.stage);
  };
  if (!std::ranges::is_sorted(entries, before)) std::ranges::stable_sort(entries, before);
  return entries;
}

}  // namespace lockstep::git
