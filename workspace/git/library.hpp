#pragma once

#include <git2.h>

#include <memory>

#include "base/dynamic_library.hpp"

/// For this folder only.
namespace lockstep::git {

/// The part of libgit2 that is used. None of it writes, or runs a hook or a filter.
struct Library : DynamicLibrary {
  Library();

  LOCKSTEP_LIBRARY_FUNCTION(blobFree, git_blob_free);
  LOCKSTEP_LIBRARY_FUNCTION(blobLookup, git_blob_lookup);
  LOCKSTEP_LIBRARY_FUNCTION(blobRawContent, git_blob_rawcontent);
  LOCKSTEP_LIBRARY_FUNCTION(blobRawSize, git_blob_rawsize);
  LOCKSTEP_LIBRARY_FUNCTION(bufDispose, git_buf_dispose);
  LOCKSTEP_LIBRARY_FUNCTION(commitFree, git_commit_free);
  LOCKSTEP_LIBRARY_FUNCTION(commitLookup, git_commit_lookup);
  LOCKSTEP_LIBRARY_FUNCTION(commitTime, git_commit_time);
  LOCKSTEP_LIBRARY_FUNCTION(commitTreeId, git_commit_tree_id);
  LOCKSTEP_LIBRARY_FUNCTION(configFree, git_config_free);
  LOCKSTEP_LIBRARY_FUNCTION(configGetPath, git_config_get_path);
  LOCKSTEP_LIBRARY_FUNCTION(configGetString, git_config_get_string);
  LOCKSTEP_LIBRARY_FUNCTION(init, git_libgit2_init);
  LOCKSTEP_LIBRARY_FUNCTION(setOption, git_libgit2_opts);
  LOCKSTEP_LIBRARY_FUNCTION(objectsFree, git_odb_free);
  LOCKSTEP_LIBRARY_FUNCTION(objectsOpen, git_odb_open);
  LOCKSTEP_LIBRARY_FUNCTION(referenceNameToId, git_reference_name_to_id);
  LOCKSTEP_LIBRARY_FUNCTION(repositoryCommonDir, git_repository_commondir);
  LOCKSTEP_LIBRARY_FUNCTION(repositoryConfigSnapshot, git_repository_config_snapshot);
  LOCKSTEP_LIBRARY_FUNCTION(repositoryFree, git_repository_free);
  LOCKSTEP_LIBRARY_FUNCTION(repositoryOpenExt, git_repository_open_ext);
  LOCKSTEP_LIBRARY_FUNCTION(repositoryPath, git_repository_path);
  LOCKSTEP_LIBRARY_FUNCTION(repositoryWrapObjects, git_repository_wrap_odb);
  LOCKSTEP_LIBRARY_FUNCTION(treeEntryByIndex, git_tree_entry_byindex);
  LOCKSTEP_LIBRARY_FUNCTION(treeEntryByName, git_tree_entry_byname);
  LOCKSTEP_LIBRARY_FUNCTION(treeEntryByPath, git_tree_entry_bypath);
  LOCKSTEP_LIBRARY_FUNCTION(treeEntryFileMode, git_tree_entry_filemode);
  LOCKSTEP_LIBRARY_FUNCTION(treeEntryFree, git_tree_entry_free);
  LOCKSTEP_LIBRARY_FUNCTION(treeEntryId, git_tree_entry_id);
  LOCKSTEP_LIBRARY_FUNCTION(treeEntryName, git_tree_entry_name);
  LOCKSTEP_LIBRARY_FUNCTION(treeEntryCount, git_tree_entrycount);
  LOCKSTEP_LIBRARY_FUNCTION(treeFree, git_tree_free);
  LOCKSTEP_LIBRARY_FUNCTION(treeLookup, git_tree_lookup);
};

inline const Library& library() { return loaded<Library>(); }

template <typename Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

}  // namespace lockstep::git
