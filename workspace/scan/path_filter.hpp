#pragma once

#include <string_view>
#include <vector>

#include "workspace/paths/glob.hpp"

namespace lockstep::workspace {

/// The `glob` of a search or a listing: patterns with commas between them, of which those with a
/// leading `!` exclude. One that ends in a slash stands for a folder and all that is in it.
/// Brackets also match themselves, as in `[id].tsx`.
class PathFilter {
 public:
  /// Throws `invalidArguments` if it is over the limits of a `Glob`.
  explicit PathFilter(std::string_view patterns);

  /// `path` is from the root, and ends with `fromStart`. A pattern may match either.
  bool chooses(std::string_view path, std::string_view fromStart, bool isFolder) const;

 private:
  void add(std::string_view pattern);

  std::vector<Glob> including_;
  std::vector<Glob> excluding_;
};

}  // namespace lockstep::workspace
