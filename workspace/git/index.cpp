#include "workspace/git/index.hpp"

#include <cstring>

#include "workspace/git/library.hpp"

namespace lockstep::git {
namespace {

int64_t nanosecondsOf(const git_index_time& time) {
  return int64_t{time.seconds} * 1'000'000'000 + time.nanoseconds;
}

std::optional<ObjectId> contentOf(const git_index_entry* entry) {
  if (entry == nullptr || (entry->flags_extended & GIT_INDEX_ENTRY_INTENT_TO_ADD) != 0) {
    return std::nullopt;
  }
  ObjectId id;
  std::memcpy(id.bytes.data(), entry->id.id, id.bytes.size());
  return id;
}

}  // namespace

Index::Index(git_index* index, int64_t writtenAt)
    : index_(index, library().indexFree), writtenAt_(writtenAt) {}

std::optional<Index> Index::read(const Path& gitDir) {
  const Path file = gitDir / "index";
  const std::optional<tree::Stamp> stamp = tree::Stamp::of(file);
  git_index* raw = nullptr;
  if (!stamp || stamp->kind() != tree::Kind::file || library().indexOpen(&raw, file.c_str()) != 0) {
    return std::nullopt;
  }
  return Index(raw, stamp->modified);
}

std::optional<ObjectId> Index::staged(const std::string& path) const {
  // In a merge conflict the file has entries at later stages only.
  for (int stage = 0; stage <= 3; ++stage) {
    const git_index_entry* entry = library().indexGetByPath(index_.get(), path.c_str(), stage);
    if (entry != nullptr) return contentOf(entry);
  }
  return std::nullopt;
}

bool Index::hasEntriesBelow(const std::string& folder) const {
  size_t position = 0;
  return library().indexFindPrefix(&position, index_.get(), (folder + '/').c_str()) == 0;
}

std::optional<ObjectId> Index::vouchesFor(const std::string& path, const tree::Stamp& stamp) const {
  const git_index_entry* entry = library().indexGetByPath(index_.get(), path.c_str(), 0);
  // A file written in the same tick as the index may have changed after git read it.
  if (entry == nullptr || stamp.changed >= writtenAt_ || entry->file_size != stamp.size ||
      entry->ino != static_cast<uint32_t>(stamp.inode) ||
      nanosecondsOf(entry->mtime) != stamp.modified ||
      nanosecondsOf(entry->ctime) != stamp.changed) {
    return std::nullopt;
  }
  return contentOf(entry);
}

std::vector<std::string> Index::pathsNamed(std::string_view name) const {
  const Library& git = library();
  std::vector<std::string> paths;
  const size_t count = git.indexEntryCount(index_.get());
  for (size_t i = 0; i < count; ++i) {
    const std::string_view path = git.indexGetByIndex(index_.get(), i)->path;
    if (tree::baseName(path) == name) paths.emplace_back(path);
  }
  return paths;
}

}  // namespace lockstep::git
