#include "workspace/patch/convention.hpp"

#include <fmt/format.h>

#include <system_error>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "workspace/patch/editor_config.hpp"
#include "workspace/paths/small_file.hpp"
#include "workspace/text/decoding.hpp"
#include "workspace/text/lines.hpp"
#include "workspace/tree/relative_path.hpp"

namespace lockstep::workspace {
namespace {

std::optional<std::string> configuredFor(const RootedPath& path,
                                         std::optional<std::string> EditorConfig::* key) {
  for (std::string_view folder = tree::parentPath(path.relative);;
       folder = tree::parentPath(folder)) {
    const EditorConfig config = EditorConfig::parse(
        readSmallFile(path.root / folder / ".editorconfig", LastLink::keep).value_or(""),
        std::string_view(path.relative).substr(folder.empty() ? 0 : folder.size() + 1));
    if (config.*key || config.isRoot || folder.empty()) return config.*key;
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
  const std::optional<std::string> configured = configuredFor(path, &EditorConfig::endOfLine);
  const bool crlf =
      configured == "crlf" || (configured != "lf" && siblingsHaveCrlf(path.absolute()));
  return crlf ? withEndings(text, "\r\n") : std::string(text);
}

std::string namedCharsetOf(const RootedPath& path) {
  const std::string charset = configuredFor(path, &EditorConfig::charset).value_or("");
  return charset.starts_with("utf-8") || charset == "unset" ? "" : charset;
}

Decoded decodeFile(const RootedPath& path, std::string_view bytes) {
  Decoded marked(bytes);
  const bool hasNuls = looksBinary(bytes);
  if (!marked.charset().empty() || (!hasNuls && !isAscii(bytes) && isValidUtf8(bytes))) {
    return marked;
  }
  const std::string charset = namedCharsetOf(path);
  const bool wide = charset.starts_with("utf-16") || charset.starts_with("utf-32");
  return {bytes, wide != hasNuls ? "" : charset};
}

void requireOneEncoding(const RootedPath& path, std::string_view before, std::string_view after) {
  if (!mixesEncodings(before, after)) return;
  const std::string charset = configuredFor(path, &EditorConfig::charset).value_or("unset");
  if (charset.starts_with("utf-8")) return;
  throw Failure(
      Fault::unsupported,
      fmt::format("{} is not in UTF-8{}, so it takes no text beyond ASCII, and no change to a "
                  "byte that may be half of a character. Ask the user for its "
                  "encoding, and name that in .editorconfig, as in a section `[{}]` with the line "
                  "`charset = shift_jis` or `charset = latin1`. Then read the file again.",
                  path.name,
                  charset == "unset" ? "" : fmt::format(", nor in \"{}\"", firstLine(charset, 40)),
                  tree::baseName(path.relative)));
}

}  // namespace lockstep::workspace
