#pragma once

#include <span>
#include <string_view>

#include "server/model/types.hpp"

namespace lockstep::model {

/// Whether the text ends with a call of one of these tools, as a patch, in JSON or in some chat
/// template's markup, which the model's server failed to take for one. Words after a closing tag do
/// not count. Such text is never run.
bool endsWithWrittenCall(std::string_view text, std::span<const ToolDefinition> tools);

}  // namespace lockstep::model
