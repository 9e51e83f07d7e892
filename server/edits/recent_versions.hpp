#pragma once

#include <list>
#include <optional>
#include <string_view>

#include "workspace/disk/content.hpp"

namespace lockstep::edits {

/// The versions of files that a model has been given digests of, within a budget of memory.
class RecentVersions {
 public:
  void add(const Path& path, const workspace::Content& content);
  std::optional<workspace::Content> find(const Path& path, std::string_view digestPrefix) const;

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
