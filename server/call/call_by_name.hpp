#pragma once

#include "server/call/tool.hpp"

namespace lockstep::call {

inline constexpr const char* callByNameTool = "call_tool";
inline constexpr const char* findSymbolTool = "find_symbol";
inline constexpr const char* renameSymbolTool = "rename_symbol";

/// These built-in tools come and go with the editor's language servers, so they too may have to be
/// called by name.
inline bool isLanguageTool(std::string_view name) {
  return name == findSymbolTool || name == renameSymbolTool;
}

/// The model's way to a tool that its requests do not list, because there are too many or
/// because it came later. The loop turns such a call into one of the tool that it names, so this
/// tool itself only reports a wrong name.
std::shared_ptr<Tool> makeCallByName();

}  // namespace lockstep::call
