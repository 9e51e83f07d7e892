#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "workspace/paths/glob.hpp"

namespace lockstep::workspace {

/// The rules of one file that is written as `.gitignore` is.
class IgnoreFile {
 public:
  explicit IgnoreFile(std::string_view text);

  bool empty() const { return rules_.empty(); }
  /// For a path that starts from the file's folder. Nothing if no rule names it.
  std::optional<bool> ignores(std::string_view relative, bool isFolder) const;

 private:
  struct Rule {
    Glob glob;
    bool negated = false;
  };

  /// The last line first, since it decides.
  std::vector<Rule> rules_;
};

}  // namespace lockstep::workspace
