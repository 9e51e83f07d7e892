#include "server/edits/files.hpp"

#include "server/edits/moves.hpp"

namespace lockstep::edits {

Files::Files(const config::Settings& effective, const config::Paths& paths,
             checkpoints::Store& store, const std::vector<Path>& roots)
    : settings(effective),
      locator(effective, paths),
      buffers(effective.editorTimeout),
      writer(locator, buffers, store, paths),
      store_(store) {
  untrusted_.add(settings.sandbox.write);
  setRoots(roots);
  documents().setListener(
      [this](workspace::Documents::Event event, const workspace::Document& document) {
        buffers.note(document);
        if (event == workspace::Documents::Event::opened) {
          for (auto& [id, session] : sessions_) session.noteOpened(document);
        }
        for (const auto& listener : documentListeners_) listener(event, document);
        unsaved.note(event, document);
      });
}

void Files::setRoots(const std::vector<Path>& roots) {
  locator.setRoots(roots);
  untrusted_.add(locator.roots().paths());
  if (!roots.empty()) writer.setWorkspace(locator.roots().paths().front());
}

void Files::settingsChanged() {
  buffers.setEditorTimeout(settings.editorTimeout);
  untrusted_.add(settings.sandbox.write);
}

void Files::onDocument(workspace::Documents::Listener listener) {
  documentListeners_.push_back(std::move(listener));
}

void Files::setEditor(editor::Editor* editor) {
  buffers.editor = editor;
  // Recovery runs even if no session is ever opened. By then the editor has sent its buffers, which
  // show whether it made its part of a write that was cut short.
  recoveryTimer_.start(std::chrono::seconds(1), [this] { recovery_.spawn(writer.recover()); });
}

SessionVersions& Files::versionsOf(const call::SessionContext& session) {
  return sessions_.try_emplace(session.id(), versions, store_).first->second;
}

void Files::note(const call::SessionContext& session, const events::Event& event) {
  if (event.is<events::UserMessage>()) versionsOf(session).notePrompt(event, documents());
  if (event.is<events::FilesChanged>() &&
      (!documents().all().empty() || versionsOf(session).hadBuffersAtPrompt())) {
    followMoves(events::decode<events::FilesChanged>(event.data));
  }
}

void Files::followMoves(const events::FilesChanged& changed) {
  if (roots().paths().empty()) return;
  const Path& root = roots().paths().front();
  for (const auto& [oldName, newName] : movesIn(changed)) {
    const Path from = (root / oldName).lexically_normal();
    const Path target = (root / newName).lexically_normal();
    for (auto& [id, session] : sessions_) session.noteMove(from, target);
    // If there is a new file at the old name, the buffer is that file's.
    if (!documents().find(from) || tree::Stamp::of(from)) continue;
    if (const auto to = roots().locate(target)) buffers.follow(from, *to);
  }
}

Task<> Files::close() {
  recoveryTimer_.cancel();
  co_await buffers.close();
  co_await recovery_.join();
}

}  // namespace lockstep::edits
