#include "workspace/documents/file_state.hpp"

#include "workspace/documents/translation.hpp"

namespace lockstep::workspace {

bool Document::touched() const { return declaredDirty ? *declaredDirty : baseline.text != text; }

FileState stateOf(RootedPath path, DiskFile disk, std::optional<Document> document) {
  FileState state{.path = std::move(path), .content = disk.content, .disk = std::move(disk)};
  if (!document || (state.content && state.content->symlink)) return state;
  const Document& buffer = state.document.emplace(std::move(*document));

  const std::optional<std::string_view> onDisk = bytesIn(state.disk.content);
  const Baseline& baseline = buffer.baseline;
  const bool diskMoved = baseline.disk ? onDisk != *baseline.disk : onDisk.has_value();
  const std::string text = buffer.text.toString();
  const FinalNewline finalNewline =
      baseline.text == buffer.text ? FinalNewline::editors : FinalNewline::exact;

  state.conflict = buffer.outOfSync;
  if (onDisk && agrees(text, *onDisk, finalNewline)) {
    state.source = Source::buffer;
    state.dirty = buffer.declaredDirty.value_or(false);
  } else if (buffer.touched()) {
    state.source = Source::buffer;
    state.dirty = true;
    state.conflict = state.conflict || diskMoved;
    const std::optional<uint32_t> mode = state.content ? state.content->mode : std::nullopt;
    Content& content = state.content.emplace(bytesOfBuffer(text, onDisk.value_or("")));
    content.mode = mode;
    content.changedAt = buffer.changedAt;
  }
  return state;
}

}  // namespace lockstep::workspace
