#include "server/agent/model_view.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "server/commands/output_file.hpp"

namespace lockstep::agent {
namespace {

constexpr size_t leastResultBytes = 2000;
constexpr size_t mostResultBytes = size_t{240} << 10;
/// A tool fits its main text to the limit, and its remarks come on top.
constexpr size_t remarkBytes = 2000;
constexpr size_t mostUnknownNamed = 10;

void findUnknown(const Json& schema, const Json& value, const std::string& place,
                 std::vector<std::string>& found) {
  for (size_t index = 0; index < value.items().size() && schema.contains("items"); ++index) {
    findUnknown(schema["items"], value.item(index), fmt::format("{}[{}]", place, index), found);
  }
  if (!schema.contains("properties")) return;
  for (const auto& [name, member] : value.members()) {
    const std::string inner = place.empty() ? name : fmt::format("{}.{}", place, name);
    if (const Json* known = schema["properties"].find(name)) {
      findUnknown(*known, member, inner, found);
    } else if (!schema.contains("additionalProperties") && found.size() < mostUnknownNamed) {
      found.push_back(firstLine(inner, 80));
    }
  }
}

std::string remarkOnIgnored(const Json& ignored, const call::ToolSpec& spec) {
  std::vector<std::string> names;
  names.reserve(ignored.items().size());
  for (const Json& name : ignored.items()) names.push_back(fmt::format("`{}`", name.text()));
  std::vector<std::string> known;
  known.reserve(spec.inputSchema["properties"].members().size());
  for (const Json::Member& member : spec.inputSchema["properties"].members()) {
    known.push_back(member.key);
  }
  return fmt::format("Unknown, so ignored: {}. {} takes: {}.", join(names, ", "), spec.name,
                     join(known, ", "));
}

std::string textOfResult(const call::Tool* tool, const call::Call& call, const Json& result) {
  call::ResultText text(result);
  const Json ignored = text.take("ignoredArguments");
  if (tool != nullptr) tool->present(call.arguments, text);
  if (tool != nullptr && !ignored.isNull()) text.remark(remarkOnIgnored(ignored, tool->spec()));
  return std::move(text).finish();
}

void shortenToFit(std::string& text, size_t limit, const Path& sessionFolder) {
  if (text.size() <= limit + remarkBytes) return;
  commands::OutputFile file(sessionFolder);
  file.add(text);
  const std::optional<Path> kept = file.keep();
  const std::string_view head = utf8Prefix(text, limit / 2);
  const std::string_view tail = utf8Suffix(text, limit / 2);
  std::string whereKept;
  if (kept) {
    whereKept = fmt::format(": lines {} to {}; search or read_file {} (commands cannot read it)",
                            std::ranges::count(head, '\n') + 1,
                            std::ranges::count(text, '\n') - std::ranges::count(tail, '\n') + 1,
                            kept->string());
  }
  text = fmt::format("{}\n[... {} bytes left out{} ...]\n{}", head,
                     text.size() - head.size() - tail.size(), whereKept, tail);
}

}  // namespace

size_t resultBytesFor(int64_t roomTokens, int64_t usedTokens, size_t calls) {
  constexpr int64_t bytesPerToken = 4;
  // Compaction starts at nine tenths of the room, and keeps the latest quarter.
  const int64_t kept = roomTokens / 5;
  const int64_t left = ((roomTokens * 9 / 10) - usedTokens) * 2 / 3;
  const int64_t share = std::max(kept, left) / std::max<int64_t>(static_cast<int64_t>(calls), 1);
  const int64_t bytes = std::max<int64_t>(std::min(share, kept), 0) * bytesPerToken;
  return std::clamp(static_cast<size_t>(bytes), leastResultBytes, mostResultBytes);
}

std::vector<std::string> unknownArguments(const Json& schema, const Json& arguments) {
  std::vector<std::string> found;
  findUnknown(schema, arguments, {}, found);
  return found;
}

events::Content contentForModel(const call::Tool* tool, const call::Call& call, const Json& result,
                                events::Content own, const Path& sessionFolder) {
  const bool foreign = tool != nullptr && tool->isForeign() && result["ok"].boolean();
  if (own.empty() && foreign) {
    std::string json = result.dump();
    if (json.size() > call.resultBytes + remarkBytes) own.push_back({.text = std::move(json)});
  } else if (own.empty()) {
    own.push_back({.text = textOfResult(tool, call, result)});
  } else if (tool != nullptr && result.contains("ignoredArguments")) {
    own.push_back(
        {.text = fmt::format("\n[{}]", remarkOnIgnored(result["ignoredArguments"], tool->spec()))});
  }
  size_t total = 0;
  for (const events::ContentPart& part : own) total += part.text.size();
  if (total <= call.resultBytes + remarkBytes) return own;
  for (events::ContentPart& part : own) {
    shortenToFit(part.text, call.resultBytes * part.text.size() / total, sessionFolder);
  }
  return own;
}

}  // namespace lockstep::agent
