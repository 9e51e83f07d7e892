#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

namespace lockstep::review {

/// The tests that one command runs.
struct Suite {
  /// Such as "pytest" or "go test".
  std::string runner;
  std::string folder;
  /// The files, packages or names that it is given. None means all of its tests.
  std::set<std::string> targets;
  /// The options and variables that may leave some of those out.
  std::set<std::string> filters;
  /// Those that bring in other tests than a plain run has, such as a package of a workspace.
  std::set<std::string> variants;

  /// Whether it runs all the tests that the other does.
  bool covers(const Suite& other) const;
};

/// Nothing unless the words run a known test runner, or begin as one of `ownCommands` does.
std::optional<Suite> suiteOf(const std::vector<std::string>& words,
                             const std::vector<std::string>& ownCommands);

}  // namespace lockstep::review
