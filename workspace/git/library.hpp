#pragma once

#include <git2.h>

#include <memory>

/// For this folder only.
namespace lockstep::git {

#define LOCKSTEP_GIT_FUNCTIONS(X)   \
  X(git_blob_free)                  \
  X(git_blob_lookup)                \
  X(git_blob_rawcontent)            \
  X(git_blob_rawsize)               \
  X(git_buf_dispose)                \
  X(git_commit_free)                \
  X(git_commit_lookup)              \
  X(git_commit_tree_id)             \
  X(git_config_free)                \
  X(git_config_get_path)            \
  X(git_config_get_string)          \
  X(git_index_entrycount)           \
  X(git_index_find_prefix)          \
  X(git_index_free)                 \
  X(git_index_get_byindex)          \
  X(git_index_get_bypath)           \
  X(git_index_open)                 \
  X(git_libgit2_init)               \
  X(git_libgit2_opts)               \
  X(git_reference_name_to_id)       \
  X(git_repository_commondir)       \
  X(git_repository_config_snapshot) \
  X(git_repository_free)            \
  X(git_repository_open_ext)        \
  X(git_repository_path)            \
  X(git_tree_entry_byindex)         \
  X(git_tree_entry_byname)          \
  X(git_tree_entry_filemode)        \
  X(git_tree_entry_id)              \
  X(git_tree_entry_name)            \
  X(git_tree_entrycount)            \
  X(git_tree_free)                  \
  X(git_tree_lookup)

/// The part of libgit2 that is used. None of it writes, or runs a hook or a filter.
struct Library {
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define LOCKSTEP_GIT_DECLARE(name) decltype(::name)* name = nullptr;
  LOCKSTEP_GIT_FUNCTIONS(LOCKSTEP_GIT_DECLARE)
#undef LOCKSTEP_GIT_DECLARE
};

/// The first call loads it, which takes tens of milliseconds. Throws `unsupported` if it is
/// missing.
const Library& library();

template <typename Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

}  // namespace lockstep::git
