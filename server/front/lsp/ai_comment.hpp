#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace lockstep::lsp {

/// The request in a line with a comment such as `// ai: make this async`, in any usual syntax.
std::optional<std::string> requestInComment(std::string_view line);

}  // namespace lockstep::lsp
