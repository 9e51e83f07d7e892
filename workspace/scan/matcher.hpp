#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace re2 {
class RE2;
}

namespace lockstep::workspace {

/// Finds the lines that match a regular expression. Give each thread its own: one that is shared
/// spends its time on a lock.
class LineMatcher {
 public:
  /// Throws `invalidArguments` if RE2 does not accept the pattern.
  explicit LineMatcher(const std::string& pattern);
  LineMatcher(LineMatcher&&) noexcept;
  LineMatcher& operator=(LineMatcher&&) noexcept;
  ~LineMatcher();

  /// Calls `found` with each matching line, less its ending, and the match's offset in it, until it
  /// returns false. The line is a view into `text`.
  void scan(std::string_view text,
            const std::function<bool(std::string_view line, size_t column)>& found) const;

 private:
  size_t nextCandidate(std::string_view text, size_t from) const;

  std::unique_ptr<re2::RE2> expression_;
  std::string literal_;
  bool mentionsEnds_ = false;
};

/// The longest text that every match must contain, or nothing if that is not plain to see.
std::string requiredLiteral(std::string_view pattern);

}  // namespace lockstep::workspace
