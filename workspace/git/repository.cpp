#include "workspace/git/repository.hpp"

#include <cstring>
#include <utility>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "workspace/git/library.hpp"
#include "workspace/text/lines.hpp"

namespace lockstep::git {
namespace {

ObjectId fromLibrary(const git_oid& oid) {
  ObjectId id;
  std::memcpy(id.bytes.data(), oid.id, id.bytes.size());
  return id;
}

git_oid toLibrary(const ObjectId& id) {
  git_oid oid{};
  std::memcpy(oid.id, id.bytes.data(), id.bytes.size());
  return oid;
}

TreeEntry entryOf(const git_tree_entry* entry) {
  return {fromLibrary(*library().treeEntryId(entry)),
          static_cast<uint32_t>(library().treeEntryFileMode(entry))};
}

}  // namespace

Tree::Tree(git_tree* tree) : tree_(tree, library().treeFree) {}

std::optional<TreeEntry> Tree::find(const std::string& name) const {
  const git_tree_entry* entry = library().treeEntryByName(tree_.get(), name.c_str());
  return entry == nullptr ? std::nullopt : std::optional(entryOf(entry));
}

void Tree::forEachBlob(const std::function<void(std::string_view, const TreeEntry&)>& visit) const {
  const Library& git = library();
  const size_t count = git.treeEntryCount(tree_.get());
  for (size_t i = 0; i < count; ++i) {
    const git_tree_entry* raw = git.treeEntryByIndex(tree_.get(), i);
    if (const TreeEntry entry = entryOf(raw); entry.isBlob()) {
      visit(git.treeEntryName(raw), entry);
    }
  }
}

Repository::Repository(git_repository* repository, Path workTree)
    : repository_(repository, library().repositoryFree), workTree_(std::move(workTree)) {}

std::shared_ptr<Repository> Repository::open(const Path& workTree) {
  git_repository* repository = nullptr;
  try {
    if (library().repositoryOpenExt(&repository, workTree.c_str(), GIT_REPOSITORY_OPEN_NO_SEARCH,
                                    nullptr) != 0) {
      return nullptr;
    }
  } catch (const Failure&) {
    return nullptr;
  }
  return std::shared_ptr<Repository>(new Repository(repository, workTree));
}

std::shared_ptr<Repository> Repository::openObjects(const Path& folder) {
  git_repository* repository = nullptr;
  try {
    git_odb* raw = nullptr;
    if (library().objectsOpen(&raw, folder.c_str()) != 0) return nullptr;
    const Owned<git_odb> objects(raw, library().objectsFree);
    if (library().repositoryWrapObjects(&repository, raw) != 0) return nullptr;
  } catch (const Failure&) {
    return nullptr;
  }
  return std::shared_ptr<Repository>(new Repository(repository, Path()));
}

Path Repository::gitDir() const {
  return Path(library().repositoryPath(repository_.get())).parent_path();
}

Path Repository::commonDir() const {
  return Path(library().repositoryCommonDir(repository_.get())).parent_path();
}

std::optional<ObjectId> Repository::head() const {
  git_oid oid{};
  if (library().referenceNameToId(&oid, repository_.get(), "HEAD") != 0) return std::nullopt;
  return fromLibrary(oid);
}

std::optional<ObjectId> Repository::folderIn(const ObjectId& commit,
                                             std::string_view folder) const {
  const Library& git = library();
  const git_oid oid = toLibrary(commit);
  git_commit* raw = nullptr;
  if (git.commitLookup(&raw, repository_.get(), &oid) != 0) return std::nullopt;
  const Owned<git_commit> owned(raw, git.commitFree);

  ObjectId id = fromLibrary(*git.commitTreeId(raw));
  if (folder.empty()) return id;
  for (const std::string_view name : split(folder, '/')) {
    const std::optional<Tree> parent = tree(id);
    const std::optional<TreeEntry> entry = parent ? parent->find(std::string(name)) : std::nullopt;
    if (!entry || !entry->isTree()) return std::nullopt;
    id = entry->id;
  }
  return id;
}

std::optional<Tree> Repository::tree(const ObjectId& id) const {
  const git_oid oid = toLibrary(id);
  git_tree* raw = nullptr;
  if (library().treeLookup(&raw, repository_.get(), &oid) != 0) return std::nullopt;
  return Tree(raw);
}

std::optional<std::string> Repository::checkedOut(const ObjectId& id, uint64_t size) const {
  const Library& git = library();
  const git_oid oid = toLibrary(id);
  git_blob* raw = nullptr;
  if (git.blobLookup(&raw, repository_.get(), &oid) != 0) return std::nullopt;
  const Owned<git_blob> owned(raw, git.blobFree);

  const std::string_view bytes(static_cast<const char*>(git.blobRawContent(raw)),
                               git.blobRawSize(raw));
  if (bytes.size() == size) return std::string(bytes);
  // Git only ever drops the CR of a CRLF, so if the size fits, every line had one.
  std::string expanded = workspace::withEndings(bytes, "\r\n");
  if (expanded.size() == size) return expanded;
  return std::nullopt;
}

Repository::Conversion Repository::conversion() const {
  const Library& git = library();
  git_config* raw = nullptr;
  if (git.repositoryConfigSnapshot(&raw, repository_.get()) != 0) return {.autocrlf = true};
  const Owned<git_config> owned(raw, git.configFree);

  Conversion conversion;
  const char* value = nullptr;
  conversion.autocrlf =
      git.configGetString(&value, raw, "core.autocrlf") == 0 && asciiLower(value) != "false";
  git_buf path{};
  if (git.configGetPath(&path, raw, "core.attributesfile") == 0) {
    conversion.attributesFile = path.ptr;
  } else if (const auto folder = environmentVariable("XDG_CONFIG_HOME")) {
    conversion.attributesFile = Path(*folder) / "git/attributes";
  } else if (const auto home = environmentVariable("HOME")) {
    conversion.attributesFile = Path(*home) / ".config/git/attributes";
  }
  git.bufDispose(&path);
  return conversion;
}

}  // namespace lockstep::git
