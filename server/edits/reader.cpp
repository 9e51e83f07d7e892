#include "server/edits/reader.hpp"

#include "base/text.hpp"
#include "server/edits/excerpt.hpp"
#include "workspace/text/lines.hpp"

namespace lockstep::edits {

using workspace::FileState;
using workspace::RootedPath;

Json describeState(const workspace::FileState& state) {
  Json result{{"digest", state.digest()},
              {"source", state.source == workspace::Source::buffer ? "buffer" : "disk"},
              {"dirty", state.dirty}};
  if (state.document) result.set("version", state.document->version);
  if (state.conflict) result.set("conflict", true);
  return result;
}

Task<FileState> Reader::state(RootedPath path, std::stop_token stop) {
  std::vector<RootedPath> paths(1, path);
  std::vector<FileState> found = co_await states(std::move(paths), stop);
  co_return std::move(found.front());
}

Task<std::vector<FileState>> Reader::states(std::vector<RootedPath> paths, std::stop_token stop) {
  co_await writer_.recover();
  co_return co_await buffers_.states(std::move(paths), stop);
}

Task<events::Excerpt> Reader::excerpt(Path path, std::optional<workspace::Range> range,
                                      std::stop_token stop) {
  constexpr size_t excerptBytes = size_t{96} << 10;
  const FileState file = co_await state(locator_.resolve(path.native()), stop);
  const workspace::Content& content = requireContent(file);
  versions_.add(file.path, content);
  const workspace::Counting counting = buffers_.documents.counting();
  co_return co_await async::offload([&] {
    const Excerpt page(file, 1, excerptBytes, excerptBytes);
    events::Excerpt shown{file.path.name, content.digest(), page.text,
                          page.nextLine != 0 || page.lineCut};
    if (!range) return shown;

    const workspace::Text text =
        file.source == workspace::Source::buffer && file.document
            ? file.document->text
            : workspace::Text(
                  toValidUtf8(workspace::withoutBom(decodeVersion(file, content.bytes()).text())),
                  counting);
    const std::string selected = text.slice(*range);
    const bool endsAtLineStart = range->end.character == 0 && range->end.line > range->start.line;
    shown.text = utf8Prefix(selected, excerptBytes);
    shown.truncated = selected.size() > excerptBytes;
    shown.startLine = range->start.line + 1;
    shown.endLine = range->end.line + (endsAtLineStart ? 0 : 1);
    return shown;
  });
}

}  // namespace lockstep::edits
