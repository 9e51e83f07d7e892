#include "workspace/git/index.hpp"

#include <algorithm>

#include "base/digest.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"
#include "workspace/git/index_file.hpp"
#include "workspace/paths/git_config.hpp"
#include "workspace/paths/small_file.hpp"

namespace lockstep::git {
namespace {

using workspace::readSmallFile;

HashKind hashKindOf(const Path& gitDir) {
  const Path commonDir = gitDir / trim(readSmallFile(gitDir / "commondir").value_or(""));
  HashKind kind = HashKind::sha1;
  for (const auto& [key, value] :
       workspace::parseGitConfig(readSmallFile(commonDir / "config").value_or(""))) {
    if (key != "extensions.objectformat") continue;
    kind = value == "sha256" ? HashKind::sha256 : HashKind::sha1;
  }
  return kind;
}

std::optional<ObjectId> contentOf(const IndexEntry& entry) {
  return entry.intentToAdd ? std::nullopt : std::optional(entry.id);
}

}  // namespace

Index::Index(std::vector<IndexEntry> entries, int64_t writtenAt)
    : entries_(std::make_shared<const std::vector<IndexEntry>>(std::move(entries))),
      writtenAt_(writtenAt) {}

std::optional<Index> Index::read(const Path& gitDir) {
  const std::optional<tree::Stamp> stamp = tree::Stamp::of(gitDir / "index");
  if (!stamp || stamp->kind() != tree::Kind::file) return std::nullopt;
  const auto load = [&](const std::string& name) {
    return readSmallFile(gitDir / name, workspace::LastLink::keep, maxIndexBytes).value_or("");
  };
  try {
    return Index(parseIndexFile(load("index"), hashKindOf(gitDir), load), stamp->modified);
  } catch (const Failure&) {
    return std::nullopt;
  }
}

const IndexEntry* Index::firstFrom(const std::string& path) const {
  const auto found = std::ranges::lower_bound(*entries_, path, {}, &IndexEntry::path);
  return found == entries_->end() ? nullptr : &*found;
}

std::optional<ObjectId> Index::staged(const std::string& path) const {
  // In a merge conflict the file has entries at later stages only.
  const IndexEntry* entry = firstFrom(path);
  return entry != nullptr && entry->path == path ? contentOf(*entry) : std::nullopt;
}

bool Index::hasEntriesBelow(const std::string& folder) const {
  const std::string prefix = folder + '/';
  const IndexEntry* entry = firstFrom(prefix);
  return entry != nullptr && entry->path.starts_with(prefix);
}

std::optional<ObjectId> Index::vouchesFor(const std::string& path, const tree::Stamp& stamp) const {
  const IndexEntry* entry = firstFrom(path);
  // A file written in the same tick as the index may have changed after git read it.
  if (entry == nullptr || entry->path != path || entry->stage != 0 || stamp.changed >= writtenAt_ ||
      entry->size != stamp.size || entry->inode != static_cast<uint32_t>(stamp.inode) ||
      entry->modified != stamp.modified || entry->changed != stamp.changed) {
    return std::nullopt;
  }
  return contentOf(*entry);
}

std::vector<std::string> Index::pathsNamed(std::string_view name) const {
  std::vector<std::string> paths;
  for (const IndexEntry& entry : *entries_) {
    if (tree::baseName(entry.path) == name) paths.push_back(entry.path);
  }
  return paths;
}

bool isIdOf(const ObjectId& staged, std::string_view content) {
  if (staged == ObjectId::ofBlob(content)) return true;
  const std::string header = "blob " + std::to_string(content.size()) + '\0';
  return Sha256().add(header).add(content).finish().starts_with(staged.hex());
}

}  // namespace lockstep::git
