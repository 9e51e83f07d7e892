#include "workspace/checkpoints/manifest.hpp"

#include <fmt/format.h>

#include <charconv>
#include <utility>

#include "base/text.hpp"

namespace lockstep::checkpoints {
namespace {

constexpr std::string_view manifestHeader = "lockstep manifest 1\n";
constexpr size_t idDigits = 40;

void appendShape(std::string& text, uint64_t size, uint32_t mode) {
  text.append(" ").append(std::to_string(size)).append(" ").append(std::to_string(mode));
}

void readShapes(std::string_view text, const std::vector<Mark*>& listed) {
  const std::vector<std::string_view> numbers = split(text, ' ');
  if (numbers.size() != listed.size() * 2) return;
  const auto read = [](std::string_view digits, auto& number) {
    std::from_chars(digits.data(), digits.data() + digits.size(), number);
  };
  for (size_t i = 0; i < listed.size(); ++i) {
    read(numbers[i * 2], listed[i]->size);
    read(numbers[(i * 2) + 1], listed[i]->mode);
  }
}

void appendRecord(std::string& text, std::string_view path, const std::optional<Mark>& mark) {
  text += mark ? fmt::format("f {}{} ", mark->id.hex(), static_cast<char>(mark->kind)) : "x ";
  text.append(path).push_back('\0');
  if (!mark || mark->mode == 0) return;
  text += 's';
  appendShape(text, mark->size, mark->mode);
  text += '\0';
}

void describeFolder(std::string& text, const std::string& path, const Baseline::Node& node) {
  const auto committed = node.tree ? node.checkout->repository()->tree(*node.tree) : std::nullopt;
  if (committed && node.tree) {
    text += fmt::format("t {} {}{}", node.tree->hex(), path, '\0');
    std::string missing;
    text += 's';
    committed->forEachBlob([&](std::string_view name, const git::TreeEntry& /*entry*/) {
      if (const auto file = node.files.find(name)) {
        appendShape(text, file->version.size, file->version.mode);
      } else {
        appendShape(text, 0, 0);
        appendRecord(missing, tree::childPath(path, name), std::nullopt);
      }
    });
    text.append(1, '\0').append(missing);
  }
  node.files.forEach([&](const std::string& name, const TrackedFile& file) {
    const Mark mark = Mark::of(file.version.id, file.version.mode);
    const auto entry = committed ? committed->find(name) : std::nullopt;
    if (!entry || Mark::of(entry->id, entry->mode) != mark) {
      appendRecord(text, tree::childPath(path, name), Mark::of(file.version));
    }
  });
}

/// `listed` carries the files of one record to the next.
bool readRecord(Manifest& manifest, std::string_view record, const Baseline& baseline,
                std::vector<Mark*>& listed) {
  const std::vector<Mark*> before = std::exchange(listed, {});
  if (record.size() < 2) return record.empty() || record == "s";
  const char type = record.front();
  const std::string_view rest = record.substr(2);
  const std::optional<git::ObjectId> id = git::ObjectId::fromHex(rest.substr(0, idDigits));
  const auto list = [&](const std::string& path, const Mark& mark) {
    listed.push_back(&manifest.marks[path].emplace(mark));
  };
  if (type == 'b') {
    manifest.base = rest;
  } else if (type == 's') {
    readShapes(rest, before);
  } else if (type == 'x') {
    manifest.marks[std::string(rest)] = std::nullopt;
  } else if (type == 'f' && id && rest.size() > idDigits + 2) {
    list(std::string(rest.substr(idDigits + 2)), {*id, static_cast<Mark::Kind>(rest[idDigits])});
  } else if (type == 't' && id && rest.size() > idDigits) {
    const std::optional<git::Tree> folder = baseline.committedFolder(*id);
    if (!folder) return false;
    folder->forEachBlob([&](std::string_view name, const git::TreeEntry& entry) {
      list(tree::childPath(rest.substr(idDigits + 1), name), Mark::of(entry.id, entry.mode));
    });
  } else {
    return false;
  }
  return true;
}

}  // namespace

Mark Mark::of(const git::ObjectId& id, uint32_t mode) {
  if (mode == linkMode) return {id, Kind::link};
  return {id, (mode & 0100) != 0 ? Kind::executable : Kind::file};
}

std::optional<Mark> Mark::of(const std::optional<Version>& version) {
  if (!version) return std::nullopt;
  return Mark{version->id, of(version->id, version->mode).kind, version->mode, version->size};
}

std::string Manifest::encode() const {
  std::string text(manifestHeader);
  if (!base.empty()) text += "b " + base + '\0';
  for (const auto& [path, mark] : marks) appendRecord(text, path, mark);
  return text;
}

std::optional<Manifest> Manifest::load(Store& store, const std::string& digest,
                                       const Baseline& baseline) {
  const std::optional<std::string> text = store.get(digest);
  return text ? decode(*text, baseline) : std::nullopt;
}

std::optional<Manifest> Manifest::decode(std::string_view text, const Baseline& baseline) {
  if (!text.starts_with(manifestHeader)) return std::nullopt;
  Manifest manifest;
  std::vector<Mark*> listed;
  for (const std::string_view record : split(text.substr(manifestHeader.size()), '\0')) {
    if (!readRecord(manifest, record, baseline, listed)) return std::nullopt;
  }
  return manifest;
}

std::string describe(const Baseline& baseline) {
  std::string text(manifestHeader);
  baseline.forEachFolder([&](const std::string& path, const Baseline::Node& node) {
    describeFolder(text, path, node);
  });
  return text;
}

}  // namespace lockstep::checkpoints
