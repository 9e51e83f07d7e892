#include "server/model/written_call.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace lockstep::model {
namespace {

constexpr auto callMarkers = std::to_array<std::string_view>(
    {"<tool_call", "<|tool_call", "<tool_use", "<function", "<invoke", "[TOOL_CALLS]",
     "[TOOL_REQUEST]", "<|python_tag|>", "<｜tool▁call", "to=functions.", "```tool_"});

bool has(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

/// Whether the tool's name comes within `reach` bytes of the marker, where that is not quoted.
bool follows(std::string_view text, std::string_view marker, std::string_view name, size_t reach) {
  for (size_t at = text.find(marker); at != std::string_view::npos;
       at = text.find(marker, at + 1)) {
    const bool quoted = at > 0 && text[at - 1] == '`';
    if (!quoted && has(text.substr(at + marker.size(), reach + name.size()), name)) return true;
  }
  return false;
}

bool writesCallOf(std::string_view text, const std::string& name) {
  if (!has(text, name)) return false;
  if (text.starts_with(name + "(") || text.starts_with("[" + name + "(") ||
      text.starts_with(name + " {") || text.starts_with(name + "{") ||
      text.ends_with("</" + name + ">")) {
    return true;
  }
  const auto marks = [&](std::string_view marker) { return follows(text, marker, name, 80); };
  if (std::ranges::any_of(callMarkers, marks)) return true;
  const std::string quotedName = '"' + name + '"';
  const auto names = [&](std::string_view key) { return follows(text, key, quotedName, 4); };
  return std::ranges::any_of(std::array{R"("name")", R"("tool")", R"("function")"}, names) &&
         std::ranges::any_of(
             std::array{R"("arguments")", R"("parameters")", R"("args")", R"("input")"},
             [&](std::string_view key) { return has(text, key); });
}

}  // namespace

bool endsWithWrittenCall(std::string_view text, std::span<const ToolDefinition> tools) {
  constexpr size_t longestCall = size_t{256} << 10;
  text = trim(utf8Suffix(text, longestCall));
  if (text.ends_with("```")) text = trim(text.substr(0, text.size() - 3));
  if (text.empty() || !has(">}])", text.substr(text.size() - 1))) return false;
  // A call of a tool that does not exist did nothing either.
  if (text.ends_with("</tool_call>") && !tools.empty()) return true;
  return std::ranges::any_of(
      tools, [&](const ToolDefinition& tool) { return writesCallOf(text, tool.name); });
}

}  // namespace lockstep::model
