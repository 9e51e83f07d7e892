#pragma once

#include <string>
#include <string_view>

#include "server/editor/language_servers.hpp"

namespace lockstep::tools {

/// A name as people and language servers write it: `area`, `Shape::area`, `Shape.area()` or
/// `(*Shape).area`.
struct SymbolName {
  explicit SymbolName(std::string_view written);

  /// The identifier itself.
  std::string own;
  /// The one that qualifies it, if any.
  std::string parent;

  /// Such as `Shape.area`, for a symbol's name and container together.
  static SymbolName of(const editor::Symbol& symbol);
  bool names(const editor::Symbol& symbol) const;
};

}  // namespace lockstep::tools
