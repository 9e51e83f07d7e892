#include "server/tools/symbol_name.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace lockstep::tools {

SymbolName::SymbolName(std::string_view written) {
  written = trim(written);
  // A receiver may come first in parentheses. Later ones hold parameters.
  written = written.substr(0, written.find('(', 1));
  for (const std::string_view dotted : split(written, '.')) {
    for (std::string_view part : split(dotted, ':')) {
      part.remove_prefix(std::min(part.find_first_not_of("(* "), part.size()));
      if (!part.starts_with("operator")) part = part.substr(0, part.find_first_of("<[)"));
      if (!trim(part).empty()) parent = std::exchange(own, std::string(trim(part)));
    }
  }
}

SymbolName SymbolName::of(const editor::Symbol& symbol) {
  SymbolName name(symbol.name);
  if (name.parent.empty()) name.parent = SymbolName(symbol.container).own;
  return name;
}

bool SymbolName::names(const editor::Symbol& symbol) const {
  const SymbolName other = of(symbol);
  // A container may be worded, as in Rust's `impl Shape`.
  return own == other.own &&
         (parent.empty() || other.parent == parent || other.parent.ends_with(" " + parent));
}

}  // namespace lockstep::tools
