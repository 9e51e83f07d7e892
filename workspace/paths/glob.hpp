#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lockstep::workspace {

/// A pattern as in `.gitignore`. `*`, `?` and `[a-z]` stay within one name, and `**` spans folders.
/// With no slash but a last one it matches a name at any depth; otherwise, the whole path.
class Glob {
 public:
  explicit Glob(std::string_view pattern);

  /// One for each choice that the braces in "*.{c,h}" allow.
  static std::vector<Glob> expand(std::string_view pattern);

  bool matches(std::string_view path) const;
  /// The pattern ended in a slash. `matches` leaves that to its caller.
  bool foldersOnly() const { return foldersOnly_; }

 private:
  /// Most patterns have one of the first two shapes, which a comparison decides.
  enum class Shape { name, suffix, anyName, path };

  std::string pattern_;
  Shape shape_ = Shape::path;
  bool foldersOnly_ = false;
};

}  // namespace lockstep::workspace
