#pragma once

#include <list>
#include <optional>
#include <string_view>

#include "workspace/disk/content.hpp"

namespace lockstep::edits {

/// The versions of files that a model has been given digests of, within a budget of memory, so
/// that a stale patch can be told what changed.
class RecentVersions {
 public:
  void add(const workspace::RootedPath& file, const workspace::Content& content);
  std::optional<workspace::Content> find(const workspace::RootedPath& file,
                                         std::string_view digestPrefix) const;
  std::optional<workspace::Content> findInAnyFile(std::string_view digest) const;

 private:
  struct Version {
    std::string path;
    workspace::Content content;
  };

  /// The latest first.
  std::list<Version> versions_;
  size_t bytes_ = 0;
};

}  // namespace lockstep::edits
