#include "workspace/git/conversions.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <system_error>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "workspace/text/lines.hpp"

namespace lockstep::git {

Conversions::Conversions(const Repository& repository, const Index& index) {
  const Repository::Conversion settings = repository.conversion();
  lineEndings_ = settings.autocrlf;
  load("/etc/gitattributes", "");
  if (settings.attributesFile) load(*settings.attributesFile, "");
  load(repository.commonDir() / "info/attributes", "");
  load(repository.workTree() / ".gitattributes", "");
  for (const std::string& path : index.pathsNamed(".gitattributes")) {
    const std::string_view folder = tree::parentPath(path);
    if (!folder.empty()) load(repository.workTree() / path, folder);
  }
}

void Conversions::load(const Path& file, std::string_view folder) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(file, error)) return;
  std::string text;
  try {
    text = readFileIfPresent(file).value_or("");
  } catch (const Failure&) {
    addRule("*", folder);
  }
  for (const std::string_view raw : split(workspace::withoutBom(text), '\n')) {
    const std::string_view line = trim(raw);
    const size_t space = line.find_first_of(" \t");
    if (line.starts_with('#') || space == std::string_view::npos) continue;
    const std::string_view pattern = line.substr(0, space);
    const auto mentions = [attributes = line.substr(space)](std::string_view word) {
      return attributes.find(word) != std::string_view::npos;
    };
    lineEndings_ = lineEndings_ || mentions("text") || mentions("eol") || mentions("crlf");
    if (std::none_of(filtering_.begin(), filtering_.end(), mentions)) continue;
    if (constexpr std::string_view macro = "[attr]"; pattern.starts_with(macro)) {
      filtering_.emplace_back(pattern.substr(macro.size()));
    } else {
      addRule(pattern.starts_with('"') ? "*" : pattern, folder);
    }
  }
}

void Conversions::addRule(std::string_view pattern, std::string_view folder) {
  Rule rule{std::string(folder), asciiLower(pattern.substr(pattern.starts_with('/') ? 1 : 0)),
            pattern.find('/') != std::string_view::npos};
  // Without FNM_PATHNAME a star crosses slashes, so it covers all that `**/` does.
  for (size_t at = 0; (at = rule.pattern.find("**/")) != std::string::npos;) {
    rule.pattern.replace(at, 3, "*");
  }
  rules_.push_back(std::move(rule));
}

bool Conversions::mayFilter(const std::string& path) const {
  if (rules_.empty()) return false;
  const std::string lower = asciiLower(path);
  return std::any_of(rules_.begin(), rules_.end(), [&](const Rule& rule) {
    if (!tree::isAtOrBelow(path, rule.folder)) return false;
    const size_t belowFolder = rule.folder.empty() ? 0 : rule.folder.size() + 1;
    const size_t start = rule.wholePath ? belowFolder : lower.rfind('/') + 1;
    return ::fnmatch(rule.pattern.c_str(), lower.c_str() + std::min(start, lower.size()), 0) == 0;
  });
}

}  // namespace lockstep::git
