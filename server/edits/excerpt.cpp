#include "server/edits/excerpt.hpp"

#include <fmt/format.h>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "workspace/documents/translation.hpp"
#include "workspace/patch/convention.hpp"
#include "workspace/text/lines.hpp"

namespace lockstep::edits {

const workspace::Content& requireContent(const workspace::FileState& state) {
  if (!state.content) {
    throw Failure(
        Fault::notFound,
        fmt::format(
            "{} does not exist. Use list_files to find the file, or apply_patch to create it.",
            state.path.name));
  }
  if (state.content->symlink) {
    throw Failure(Fault::outsideWorkspace,
                  fmt::format("{} was replaced by a symbolic link during the call, which was not "
                              "followed.",
                              state.path.name));
  }
  return *state.content;
}

workspace::Decoded decodeVersion(const workspace::FileState& state, std::string_view bytes) {
  return state.dirty ? workspace::Decoded(bytes) : workspace::decodeFile(state.path, bytes);
}

Excerpt::Excerpt(const workspace::FileState& state, size_t firstLine, size_t mostLines,
                 size_t mostBytes, const Shortener& shorten) {
  const workspace::Decoded decoded = decodeVersion(state, requireContent(state).bytes());
  const std::string_view bytes = decoded.text();
  workspace::requireText(bytes, state.path.name);
  std::string_view rest = workspace::withoutBom(bytes);
  while (!rest.empty()) {
    std::string_view line = rest.substr(0, std::min(rest.find('\n'), rest.size() - 1) + 1);
    rest.remove_prefix(line.size());
    if (++totalLines < firstLine || nextLine != 0) continue;
    const size_t shown = totalLines - firstLine;
    const std::optional<std::string> shorter = shorten ? shorten(line) : std::nullopt;
    if (shorter) line = *shorter;
    if (shown > 0 && (lineCut || shown >= mostLines || text.size() + line.size() > mostBytes)) {
      nextLine = totalLines;
    } else {
      shortened = shortened || shorter.has_value();
      lineCut = line.size() > mostBytes;
      text += utf8Prefix(line, mostBytes);
    }
  }
  hasStrayBytes = !isValidUtf8(text);
  if (!hasStrayBytes) return;
  // Where an editor has decoded the file, the model sees what the user sees.
  const std::optional<workspace::StrayBytes> stray =
      state.source == workspace::Source::buffer && state.document
          ? workspace::strayBytesIn(state.document->text.toString(), bytes)
          : std::nullopt;
  text = workspace::decodeStrays(text, stray.value_or(workspace::StrayBytes::replaced));
}

}  // namespace lockstep::edits
