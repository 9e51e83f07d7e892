#include "workspace/paths/git_config.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "workspace/text/lines.hpp"

namespace lockstep::workspace {
namespace {

std::string_view takeUntil(std::string_view& text, std::string_view stops) {
  const std::string_view taken = text.substr(0, text.find_first_of(stops));
  text.remove_prefix(taken.size());
  return taken;
}

char takeCharacter(std::string_view& text) {
  if (text.empty()) return '\n';
  const char c = text.front();
  text.remove_prefix(1);
  return c;
}

/// Reads up to the unquoted character `end`, or the end of the line.
std::string takeConfigValue(std::string_view& text, char end) {
  std::string value;
  size_t kept = 0;
  bool quoted = false;
  for (char c = takeCharacter(text); c != '\n' && (quoted || c != end); c = takeCharacter(text)) {
    if (c == '"') {
      quoted = !quoted;
    } else if (c == '\\') {
      c = takeCharacter(text);
      if (c == 'n') {
        value += '\n';
      } else if (c != '\n') {
        value += c == 't' ? '\t' : c;
      }
    } else if (!quoted && (c == '#' || c == ';')) {
      takeUntil(text, "\n");
      continue;
    } else if (!quoted && (c == ' ' || c == '\t')) {
      if (!value.empty()) value += c;
      continue;
    } else {
      value += c;
    }
    kept = value.size();
  }
  value.resize(kept);
  return value;
}

}  // namespace

std::vector<GitSetting> parseGitConfig(std::string_view text) {
  const std::string normal = withEndings(withoutBom(text), "\n");
  std::string_view rest = normal;
  std::vector<GitSetting> settings;
  std::string section;
  while (!rest.empty()) {
    rest.remove_prefix(std::min(rest.find_first_not_of(" \t\n"), rest.size()));
    if (rest.starts_with('[')) {
      rest.remove_prefix(1);
      section = asciiLower(takeUntil(rest, " \t.]\n"));
      takeConfigValue(rest, ']');
      continue;
    }
    const std::string name = asciiLower(trim(takeUntil(rest, "=#;\n")));
    if (rest.starts_with('=')) {
      rest.remove_prefix(1);
      settings.push_back(
          {std::string(section).append(".").append(name), takeConfigValue(rest, '\n')});
    } else {
      takeUntil(rest, "\n");
    }
  }
  return settings;
}

}  // namespace lockstep::workspace
