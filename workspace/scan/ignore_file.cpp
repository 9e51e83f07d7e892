#include "workspace/scan/ignore_file.hpp"

#include <algorithm>

#include "workspace/text/lines.hpp"

namespace lockstep::workspace {

IgnoreFile::IgnoreFile(std::string_view text) {
  for (std::string_view line : splitLines(withoutBom(text))) {
    line = withoutEnding(line);
    while (line.ends_with(' ') && !line.ends_with("\\ ")) line.remove_suffix(1);
    if (line.empty() || line.starts_with('#')) continue;
    const bool negated = line.starts_with('!');
    rules_.push_back({Glob(line.substr(negated ? 1 : 0)), negated});
  }
  std::reverse(rules_.begin(), rules_.end());
}

std::optional<bool> IgnoreFile::ignores(std::string_view relative, bool isFolder) const {
  for (const Rule& rule : rules_) {
    if ((isFolder || !rule.glob.foldersOnly()) && rule.glob.matches(relative)) return !rule.negated;
  }
  return std::nullopt;
}

}  // namespace lockstep::workspace
