#include "server/model/written_call.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace lockstep::model {
namespace {

constexpr auto callMarkers = std::to_array<std::string_view>(
    {"<tool_call", "<|tool_call", "<tool_use", "<function", "<invoke", "[TOOL_CALLS]",
     "[TOOL_REQUEST]", "<|python_tag|>", "<｜tool▁call", "to=functions.", "```tool_"});

constexpr auto closingTags =
    std::to_array<std::string_view>({"</tool_call>", "</tool_use>", "</function>", "</invoke>"});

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

/// Up to the last closing tag of a call that ends a line outside a code block. Small models go on
/// after one, as if it had run. Empty if there is none.
std::string_view upToClosingTag(std::string_view text) {
  bool fenced = false;
  size_t end = 0;
  size_t offset = 0;
  for (const std::string_view whole : split(text, '\n')) {
    const std::string_view line = trim(whole);
    offset += whole.size() + 1;
    fenced = fenced != line.starts_with("```");
    const auto closes = [&](std::string_view tag) { return line.ends_with(tag); };
    if (!fenced && std::ranges::any_of(closingTags, closes)) end = offset;
  }
  return trim(text.substr(0, end));
}

}  // namespace

bool endsWithWrittenCall(std::string_view text, std::span<const ToolDefinition> tools) {
  constexpr size_t longestCall = size_t{256} << 10;
  text = trim(utf8Suffix(text, longestCall));
  const auto isWrittenIn = [&](std::string_view part) {
    return std::ranges::any_of(
        tools, [&](const ToolDefinition& tool) { return writesCallOf(part, tool.name); });
  };
  if (isWrittenIn(upToClosingTag(text))) return true;
  if (text.ends_with("```")) text = trim(text.substr(0, text.size() - 3));
  // A patch does not name its tool.
  if (text.ends_with("\n*** End Patch") && has(text, "*** Begin Patch\n") && !tools.empty())
    return true;
  if (text.empty() || !has(">}])", text.substr(text.size() - 1))) return false;
  // A call of a tool that does not exist did nothing either.
  if (text.ends_with("</tool_call>") && !tools.empty()) return true;
  return isWrittenIn(text);
}

}  // namespace lockstep::model
