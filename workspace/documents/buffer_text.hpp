#pragma once

#include <string_view>

#include "workspace/documents/text.hpp"

namespace lockstep::workspace {

/// The whole text of a buffer, as an editor that counts this way has sent it.
inline Text textOfBuffer(std::string_view text, Counting counting) {
  // Whatever the editor, a text whose every line ends in CR alone is a classic Mac file.
  if (text.ends_with('\r') && text.find('\n') == std::string_view::npos) counting.crEndsLine = true;
  return {text, counting};
}

}  // namespace lockstep::workspace
