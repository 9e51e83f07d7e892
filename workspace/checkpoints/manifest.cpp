#include "workspace/checkpoints/manifest.hpp"

#include <fmt/core.h>

#include "base/text.hpp"

namespace lockstep::checkpoints {
namespace {

constexpr std::string_view manifestHeader = "lockstep manifest 1\n";
constexpr size_t idDigits = 40;

void appendRecord(std::string& text, std::string_view path, const std::optional<Mark>& mark) {
  text += mark ? fmt::format("f {}{} ", mark->id.hex(), static_cast<char>(mark->kind)) : "x ";
  text.append(path).push_back('\0');
}

void describeFolder(std::string& text, const std::string& path, const Baseline::Node& node) {
  const auto committed = node.tree ? node.checkout->repository()->tree(*node.tree) : std::nullopt;
  if (committed && node.tree) {
    text += fmt::format("t {} {}{}", node.tree->hex(), path, '\0');
    committed->forEachBlob([&](std::string_view name, const git::TreeEntry& /*entry*/) {
      if (!node.files.contains(name)) appendRecord(text, tree::childPath(path, name), std::nullopt);
    });
  }
  for (const auto& [name, file] : node.files) {
    const Mark mark = Mark::of(file.version.id, file.version.mode);
    const auto entry = committed ? committed->find(name) : std::nullopt;
    if (!entry || Mark::of(entry->id, entry->mode) != mark) {
      appendRecord(text, tree::childPath(path, name), mark);
    }
  }
}

bool readRecord(Manifest& manifest, std::string_view record, const Baseline& baseline) {
  if (record.size() < 2) return record.empty();
  const char type = record.front();
  const std::string_view rest = record.substr(2);
  const std::optional<git::ObjectId> id = git::ObjectId::fromHex(rest.substr(0, idDigits));
  if (type == 'b') {
    manifest.base = rest;
  } else if (type == 'x') {
    manifest.marks[std::string(rest)] = std::nullopt;
  } else if (type == 'f' && id && rest.size() > idDigits + 2) {
    manifest.marks[std::string(rest.substr(idDigits + 2))] =
        Mark{*id, static_cast<Mark::Kind>(rest[idDigits])};
  } else if (type == 't' && id && rest.size() > idDigits) {
    const std::optional<git::Tree> folder = baseline.committedFolder(*id);
    if (!folder) return false;
    folder->forEachBlob([&](std::string_view name, const git::TreeEntry& entry) {
      manifest.marks[tree::childPath(rest.substr(idDigits + 1), name)] =
          Mark::of(entry.id, entry.mode);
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
  return version ? std::optional(of(version->id, version->mode)) : std::nullopt;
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
  if (!text || !text->starts_with(manifestHeader)) return std::nullopt;
  Manifest manifest;
  for (const std::string_view record :
       split(std::string_view(*text).substr(manifestHeader.size()), '\0')) {
    if (!readRecord(manifest, record, baseline)) return std::nullopt;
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
