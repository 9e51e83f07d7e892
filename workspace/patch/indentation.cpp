#include "workspace/patch/indentation.hpp"

#include <algorithm>
#include <map>

#include "base/text.hpp"

namespace lockstep::workspace {
namespace {

std::string_view indentOf(std::string_view line) {
  return line.substr(0, line.find_first_not_of(" \t"));
}

bool hasTab(std::string_view indent) { return indent.find('\t') != std::string_view::npos; }

size_t columnsOf(std::string_view indent, size_t tabWidth) {
  size_t columns = 0;
  for (const char blank : indent) columns += blank == '\t' ? tabWidth - (columns % tabWidth) : 1;
  return columns;
}

}  // namespace

bool adoptIndentation(Chunk& chunk, const Lines& quoted, const Lines& found) {
  constexpr size_t widestTab = 8;
  std::vector<std::pair<std::string_view, std::string_view>> pairs;
  for (size_t line = 0; line < quoted.size(); ++line) {
    if (!trim(quoted[line]).empty())
      pairs.emplace_back(indentOf(quoted[line]), indentOf(found[line]));
  }
  const auto mixedUp = std::ranges::find_if(pairs, [](const auto& pair) {
    return pair.first != pair.second && (hasTab(pair.first) || hasTab(pair.second));
  });
  const auto adds = [](const Chunk::Line& line) { return line.mark == '+'; };
  if (mixedUp == pairs.end() || std::ranges::none_of(chunk.lines, adds)) return true;

  for (size_t width = 1; width <= widestTab; ++width) {
    const auto fits = [&](const auto& pair) {
      return columnsOf(pair.first, width) == columnsOf(pair.second, width);
    };
    if (!std::ranges::all_of(pairs, fits)) continue;
    const std::map<std::string_view, std::string_view> known(pairs.begin(), pairs.end());
    for (Chunk::Line& line : chunk.lines) {
      if (!adds(line)) continue;
      const std::string_view indent = indentOf(line.text);
      const size_t columns = columnsOf(indent, width);
      const size_t tabs = hasTab(mixedUp->second) ? columns / width : 0;
      const auto same = known.find(indent);
      line.text.replace(0, indent.size(),
                        same != known.end()
                            ? std::string(same->second)
                            : std::string(tabs, '\t').append(columns - (tabs * width), ' '));
    }
    return true;
  }
  return false;
}

}  // namespace lockstep::workspace
