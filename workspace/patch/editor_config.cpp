#include "workspace/patch/editor_config.hpp"

#include <algorithm>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "workspace/paths/glob.hpp"
#include "workspace/text/lines.hpp"

namespace lockstep::workspace {
namespace {

/// Here, unlike in git, the stars of "lib/**.js" span folders.
std::string asGitGlob(std::string_view section) {
  std::vector<std::string> names;
  for (const std::string_view name : split(section, '/')) {
    const bool spans = name.starts_with("**") && name.size() > 2;
    if (spans) names.emplace_back("**");
    names.emplace_back(name.substr(spans ? 1 : 0));
  }
  return join(names, "/");
}

bool sectionCovers(std::string_view section, std::string_view relative) {
  try {
    return std::ranges::any_of(Glob::expand(asGitGlob(section)),
                               [&](const Glob& glob) { return glob.matches(relative); });
  } catch (const Failure&) {
    return false;  // A section past a glob's limits is no reason to refuse every new file.
  }
}

}  // namespace

EditorConfig EditorConfig::parse(std::string_view text, std::string_view relative) {
  EditorConfig config;
  bool inSection = false;
  bool applies = false;
  for (std::string_view line : splitLines(withoutBom(text))) {
    line = trim(line);
    if (line.starts_with('[') && line.ends_with(']')) {
      inSection = true;
      applies = sectionCovers(line.substr(1, line.size() - 2), relative);
    } else if (const size_t equals = line.find('='); equals != std::string_view::npos) {
      const std::string key = asciiLower(trim(line.substr(0, equals)));
      const std::string value = asciiLower(trim(line.substr(equals + 1)));
      if (key == "root" && !inSection) config.isRoot = value == "true";
      if (key == "end_of_line" && applies) config.endOfLine = value;
      if (key == "charset" && applies) config.charset = value;
    }
  }
  return config;
}

}  // namespace lockstep::workspace
