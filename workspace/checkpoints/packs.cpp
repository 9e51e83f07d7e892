#include "workspace/checkpoints/packs.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "base/digest.hpp"
#include "base/failure.hpp"
#include "workspace/tree/folder.hpp"

namespace lockstep::checkpoints {
namespace {

constexpr uint32_t fullPack = uint32_t{1} << 20;

size_t hashOfName(std::string_view name) { return std::hash<std::string_view>()(name); }

/// Shorter if the file is, and empty if it is gone.
std::string readPart(const Path& path, uint32_t offset, uint64_t size) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  std::string bytes(size, '\0');
  const ssize_t count = ::pread(file.get(), bytes.data(), bytes.size(), offset);
  bytes.resize(static_cast<size_t>(std::max<ssize_t>(count, 0)));
  return bytes;
}

}  // namespace

std::optional<PackedObject> takePackedObject(std::string_view& pack) {
  const size_t space = pack.find(' ');
  const size_t end = pack.find('\n');
  if (end == std::string_view::npos || space > end) return std::nullopt;
  size_t size = std::string_view::npos;
  std::from_chars(pack.data() + space + 1, pack.data() + end, size);
  if (size >= pack.size() - end) return std::nullopt;
  const PackedObject object{pack.substr(0, space), pack.substr(end + 1, size)};
  pack.remove_prefix(end + 1 + size);
  return object;
}

Path Packs::add(std::string_view name, std::string_view bytes) {
  const std::string record = fmt::format("{} {}\n", name, bytes.size()).append(bytes);
  const std::lock_guard lock(mutex_);
  const std::optional<tree::Stamp> stamp = open_ ? tree::Stamp::of(open_) : std::nullopt;
  // It may be full, have been pruned, or end in a write that failed.
  if (!stamp || stamp->links == 0 || stamp->size != packs_[openPack_].size ||
      stamp->size >= fullPack) {
    makePrivateFolders(folder_);
    Pack pack{randomHex(16)};
    open_ = openFile(folder_ / pack.name, O_WRONLY | O_CREAT | O_EXCL | O_APPEND);
    openPack_ = static_cast<uint32_t>(packs_.size());
    packs_.push_back(std::move(pack));
  }
  writeAll(open_.get(), record, "a pack of checkpoints");
  Pack& pack = packs_[openPack_];
  const auto size = static_cast<uint32_t>(record.size());
  index_.emplace(hashOfName(name), Place{openPack_, pack.size, size});
  pack.size += size;
  return folder_ / pack.name;
}

bool Packs::has(std::string_view name) {
  const std::lock_guard lock(mutex_);
  const auto [first, end] = index_.equal_range(hashOfName(name));
  return std::any_of(first, end, [&](const auto& entry) {
    const Place& place = entry.second;
    const Path path = folder_ / packs_[place.pack].name;
    return readPart(path, place.offset, name.size()) == name &&
           ::utimensat(AT_FDCWD, path.c_str(), nullptr, 0) == 0;
  });
}

std::vector<std::string> Packs::find(std::string_view name, bool lookAgain) {
  const std::lock_guard lock(mutex_);
  if (lookAgain) indexNew();
  std::vector<std::string> found;
  const auto [first, end] = index_.equal_range(hashOfName(name));
  for (auto entry = first; entry != end; ++entry) {
    const Place& place = entry->second;
    const std::string record =
        readPart(folder_ / packs_[place.pack].name, place.offset, place.size);
    std::string_view rest = record;
    const std::optional<PackedObject> object = takePackedObject(rest);
    if (object && object->name == name) found.emplace_back(object->bytes);
  }
  return found;
}

void Packs::indexNew() {
  const std::optional<tree::Folder> folder = tree::Folder::open(folder_, "");
  if (!folder) return;
  for (const tree::Folder::Item& item : folder->list()) {
    auto pack = std::ranges::find(packs_, item.name, &Pack::name);
    if (pack == packs_.end()) pack = packs_.insert(pack, {item.name});
    const uint64_t size = folder->stamp(item.name).value_or(tree::Stamp()).size;
    if (size <= pack->size || size > uint64_t{fullPack} * 2) continue;
    const std::string added = readPart(folder_ / item.name, pack->size, size - pack->size);
    std::string_view rest = added;
    for (size_t left = rest.size(); const auto object = takePackedObject(rest);
         left = rest.size()) {
      const Place place{static_cast<uint32_t>(pack - packs_.begin()), pack->size,
                        static_cast<uint32_t>(left - rest.size())};
      index_.emplace(hashOfName(object->name), place);
      pack->size += place.size;
    }
  }
}

}  // namespace lockstep::checkpoints
