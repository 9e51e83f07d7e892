#include "workspace/patch/convention.hpp"

#include <system_error>

#include "workspace/patch/editor_config.hpp"
#include "workspace/paths/small_file.hpp"
#include "workspace/text/lines.hpp"
#include "workspace/tree/relative_path.hpp"

namespace lockstep::workspace {
namespace {

std::optional<std::string> configuredEndOfLine(const RootedPath& path) {
  for (std::string_view folder = tree::parentPath(path.relative);;
       folder = tree::parentPath(folder)) {
    const EditorConfig config = EditorConfig::parse(
        readSmallFile(path.root / folder / ".editorconfig", LastLink::keep).value_or(""),
        std::string_view(path.relative).substr(folder.empty() ? 0 : folder.size() + 1));
    if (config.endOfLine || config.isRoot || folder.empty()) return config.endOfLine;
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
  const std::optional<std::string> configured = configuredEndOfLine(path);
  const bool crlf =
      configured == "crlf" || (configured != "lf" && siblingsHaveCrlf(path.absolute()));
  return crlf ? withEndings(text, "\r\n") : std::string(text);
}

}  // namespace lockstep::workspace
