#pragma once

#include "server/call/tool.hpp"

namespace lockstep::call {

inline constexpr const char* callByNameTool = "call_tool";

/// The model's way to a foreign tool that its requests do not list, because there are too many or
/// because it came later. The loop turns such a call into one of the tool that it names, so this
/// tool itself only reports a wrong name.
std::shared_ptr<Tool> makeCallByName();

}  // namespace lockstep::call
