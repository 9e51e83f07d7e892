#include "workspace/git/head.hpp"

#include "base/failure.hpp"
#include "workspace/git/library.hpp"
#include "workspace/paths/git_layout.hpp"

namespace lockstep::git {

std::optional<Head> Head::of(const Path& folder) {
  try {
    const std::optional<workspace::GitLayout> layout = workspace::findGitLayout(folder);
    if (!layout) return std::nullopt;
    const Library& git = library();
    git_repository* repository = nullptr;
    if (git.repositoryOpenExt(&repository, layout->workTree.c_str(), GIT_REPOSITORY_OPEN_NO_SEARCH,
                              nullptr) != 0) {
      return std::nullopt;
    }
    Head head;
    head.workTree_ = layout->workTree;
    head.repository_.reset(repository, git.repositoryFree);
    git_oid id{};
    git_commit* commit = nullptr;
    if (git.referenceNameToId(&id, repository, "HEAD") != 0 ||
        git.commitLookup(&commit, repository, &id) != 0) {
      return std::nullopt;
    }
    const Owned<git_commit> owned(commit, git.commitFree);
    head.time_ = std::chrono::sys_seconds(std::chrono::seconds(git.commitTime(commit)));
    git_tree* top = nullptr;
    if (git.treeLookup(&top, repository, git.commitTreeId(commit)) != 0) return std::nullopt;
    head.tree_.reset(top, git.treeFree);
    return head;
  } catch (const Failure&) {
    return std::nullopt;  // There is no libgit2.
  }
}

std::optional<std::string> Head::read(const Path& file, size_t mostBytes) const {
  const Library& git = library();
  git_tree_entry* entry = nullptr;
  if (git.treeEntryByPath(&entry, tree_.get(), file.lexically_relative(workTree_).c_str()) != 0) {
    return std::nullopt;
  }
  const Owned<git_tree_entry> ownedEntry(entry, git.treeEntryFree);
  git_blob* blob = nullptr;
  if (git.blobLookup(&blob, repository_.get(), git.treeEntryId(entry)) != 0) return std::nullopt;
  const Owned<git_blob> ownedBlob(blob, git.blobFree);
  if (git.blobRawSize(blob) > mostBytes) return std::nullopt;
  return std::string(static_cast<const char*>(git.blobRawContent(blob)), git.blobRawSize(blob));
}

}  // namespace lockstep::git
