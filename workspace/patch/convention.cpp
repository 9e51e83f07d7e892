#include "workspace/patch/convention.hpp"

#include <algorithm>
#include <system_error>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "workspace/disk/folder.hpp"
#include "workspace/paths/glob.hpp"
#include "workspace/paths/small_file.hpp"
#include "workspace/text/lines.hpp"

namespace lockstep::workspace {
namespace {

struct EditorConfig {
  std::optional<bool> crlf;
  bool isRoot = false;
};

bool sectionCovers(std::string_view pattern, std::string_view relative) {
  try {
    return std::ranges::any_of(Glob::expand(pattern),
                               [&](const Glob& glob) { return glob.matches(relative); });
  } catch (const Failure&) {
    return false;  // A section past a glob's limits is no reason to refuse every new file.
  }
}

EditorConfig readEditorConfig(const Path& file, std::string_view relative) {
  const std::string text = readSmallFile(file, LastLink::keep).value_or("");
  EditorConfig config;
  bool applies = false;
  for (std::string_view line : splitLines(withoutBom(text))) {
    line = trim(line);
    if (line.starts_with('[') && line.ends_with(']')) {
      applies = sectionCovers(line.substr(1, line.size() - 2), relative);
    } else if (const size_t equals = line.find('='); equals != std::string_view::npos) {
      const std::string key = asciiLower(trim(line.substr(0, equals)));
      const std::string value = asciiLower(trim(line.substr(equals + 1)));
      if (key == "root") config.isRoot = value == "true";
      if (key == "end_of_line" && applies) config.crlf = value == "crlf";
    }
  }
  return config;
}

std::optional<bool> configuredCrlf(const RootedPath& path) {
  for (std::string_view folder = folderOf(path.relative);; folder = folderOf(folder)) {
    const EditorConfig config = readEditorConfig(
        path.root / folder / ".editorconfig",
        std::string_view(path.relative).substr(folder.empty() ? 0 : folder.size() + 1));
    if (config.crlf || config.isRoot || folder.empty()) return config.crlf;
  }
}

bool siblingsHaveCrlf(const Path& file) {
  constexpr size_t mostEntries = 500;
  constexpr size_t enoughSiblings = 5;
  constexpr size_t siblingBytes = size_t{1} << 20;
  if (!file.has_extension()) return false;
  std::error_code error;
  std::filesystem::directory_iterator entry(file.parent_path(), error);
  size_t found = 0;
  for (size_t seen = 0; seen < mostEntries && found < enoughSiblings && !error &&
                        entry != std::filesystem::directory_iterator();
       ++seen, entry.increment(error)) {
    if (entry->path().extension() != file.extension()) continue;
    const Endings endings =
        endingsOf(readSmallFile(entry->path(), LastLink::keep, siblingBytes).value_or(""));
    if (endings == Endings::lf || endings == Endings::mixed) return false;
    if (endings == Endings::crlf) ++found;
  }
  return found > 0;
}

}  // namespace

std::string withProjectEndings(const RootedPath& path, std::string_view text) {
  // A CR would become part of the name of a script's interpreter.
  if (endingsOf(text) != Endings::lf || text.starts_with("#!")) return std::string(text);
  const std::optional<bool> configured = configuredCrlf(path);
  const bool crlf = configured ? *configured : siblingsHaveCrlf(path.absolute());
  return crlf ? withEndings(text, "\r\n") : std::string(text);
}

}  // namespace lockstep::workspace
