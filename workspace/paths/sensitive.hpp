#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "workspace/paths/glob.hpp"

namespace lockstep::workspace {

/// The one list of files that hold secrets, at any depth and in any letter case.
class SensitivePaths {
 public:
  SensitivePaths() = default;
  /// Each of `extra` is a pattern as in `.gitignore`, such as "*.pem" or "config/secrets/".
  explicit SensitivePaths(const std::vector<std::string>& extra);

  /// Whether the path, relative to a root, is sensitive or lies in a folder that is.
  bool covers(std::string_view relative) const;
  /// The same without a look at its folders, for a walk that has already passed them.
  bool matches(std::string_view relative) const;

 private:
  std::vector<Glob> extra_;
};

}  // namespace lockstep::workspace
