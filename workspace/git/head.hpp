#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "base/files.hpp"

struct git_repository;
struct git_tree;

namespace lockstep::git {

/// The commit that is checked out, for one thread at a time. It blocks.
class Head {
 public:
  /// Nothing if the folder is in no repository that can be read, or that has no commit.
  static std::optional<Head> of(const Path& folder);

  std::chrono::sys_seconds time() const { return time_; }
  /// What it has for that absolute path. Nothing if that is no file, or is over `mostBytes`.
  std::optional<std::string> read(const Path& file, size_t mostBytes) const;

 private:
  Path workTree_;
  std::chrono::sys_seconds time_;
  std::shared_ptr<git_repository> repository_;
  std::shared_ptr<git_tree> tree_;
};

}  // namespace lockstep::git
