#include "server/edits/files.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "server/edits/excerpt.hpp"
#include "server/edits/recent_versions.hpp"
#include "server/edits/writer.hpp"
#include "server/tools/file_tools.hpp"
#include "workspace/text/lines.hpp"

namespace lockstep::edits {

using workspace::Document;
using workspace::Documents;
using workspace::FileState;
using workspace::RootedPath;

struct Files::State {
  State(const config::Settings& effective, config::Paths places)
      : settings(effective),
        paths(std::move(places)),
        sensitive(effective.sandbox.sensitive),
        buffers(effective.editorTimeout) {}

  void onEvent(Documents::Event event, const Document& document) {
    buffers.note(document);
    for (const Documents::Listener& listener : documentListeners) listener(event, document);

    const auto listed = listedUnsaved.find(document.uri);
    if (listed == listedUnsaved.end()) return;
    if (event != Documents::Event::closed && document.touched()) return;
    const std::shared_ptr<const std::string>& disk = document.baseline.disk;
    const bool saved =
        event == Documents::Event::saved || (disk && (!listed->second || *disk != *listed->second));
    listedUnsaved.erase(listed);
    for (const auto& listener : endListeners) {
      listener(document.path, saved ? BufferEnd::saved : BufferEnd::discarded);
    }
  }

  const config::Settings& settings;
  config::Paths paths;
  workspace::Roots roots;
  std::map<Path, Path> rootAliases;
  workspace::SensitivePaths sensitive;
  Buffers buffers;
  Writer writer{buffers, paths};
  async::Timer recoveryTimer;
  async::TaskGroup recovery;
  RecentVersions versions;
  std::vector<Documents::Listener> documentListeners;
  std::vector<std::function<void(const Path&, BufferEnd)>> endListeners;
  /// By URI, with what the disk held at the time.
  std::map<std::string, std::shared_ptr<const std::string>> listedUnsaved;
};

Files::Files(const config::Settings& settings, const config::Paths& paths,
             const std::vector<Path>& roots)
    : state_(std::make_unique<State>(settings, paths)) {
  setRoots(roots);
  documents().setListener([this](Documents::Event event, const Document& document) {
    state_->onEvent(event, document);
  });
}

Files::~Files() = default;

const config::Settings& Files::settings() const { return state_->settings; }
const workspace::Roots& Files::roots() const { return state_->roots; }
const std::map<Path, Path>& Files::rootAliases() const { return state_->rootAliases; }
const workspace::SensitivePaths& Files::sensitive() const { return state_->sensitive; }
Documents& Files::documents() { return state_->buffers.documents; }
editor::Editor* Files::editor() const { return state_->buffers.editor; }
void Files::setObserver(WriteObserver* observer) { state_->writer.observer = observer; }
call::Toolset Files::tools() { return tools::fileTools(*this); }

void Files::setEditor(editor::Editor* editor) {
  state_->buffers.editor = editor;
  // Even if no session is ever opened. By then the editor has sent its buffers, which show whether
  // it made its part of a write that was cut short.
  state_->recoveryTimer.start(std::chrono::seconds(1),
                              [this] { state_->recovery.spawn(recover()); });
}

void Files::setRoots(const std::vector<Path>& roots) {
  state_->roots = workspace::Roots(roots);
  for (const Path& root : roots) {
    const Path name = (std::filesystem::absolute(root) / "").lexically_normal().parent_path();
    if (Path real = workspace::realPath(name); real != name) {
      state_->rootAliases[name] = std::move(real);
    }
  }
  const std::vector<Path>& kept = state_->roots.paths();
  std::erase_if(state_->rootAliases, [&](const auto& alias) {
    return std::find(kept.begin(), kept.end(), alias.second) == kept.end();
  });
  if (!roots.empty()) state_->writer.setWorkspace(kept.front());
}

void Files::onDocument(Documents::Listener listener) {
  state_->documentListeners.push_back(std::move(listener));
}

void Files::onBufferEnd(std::function<void(const Path&, BufferEnd)> listener) {
  state_->endListeners.push_back(std::move(listener));
}

std::vector<Path> Files::privateFolders() const {
  std::vector<Path> folders;
  for (const Path& folder : {state_->paths.state, state_->paths.config}) {
    if (folder.empty()) continue;
    Path real = workspace::realPath(std::filesystem::absolute(folder));
    if (roots().locate(real)) folders.push_back(std::move(real));
  }
  return folders;
}

bool Files::isSensitive(const Path& absolute) const {
  const auto coveredFrom = [&](const Path& root) {
    return isWithin(absolute, root) &&
           sensitive().covers(absolute.lexically_relative(root).native());
  };
  const auto holds = [&](const Path& folder) {
    return isWithin(asciiLower(absolute.native()), asciiLower(folder.native()));
  };
  const std::vector<Path> own = privateFolders();
  return std::any_of(roots().paths().begin(), roots().paths().end(), coveredFrom) ||
         std::any_of(own.begin(), own.end(), holds);
}

RootedPath Files::resolve(std::string_view path, workspace::LastLink last) const {
  RootedPath rooted = roots().resolve(path, last);
  // A link that has a sensitive name leads to a secret, whatever that is called.
  const Path spelled = (roots().paths().front() / path).lexically_normal();
  if (isSensitive(rooted.absolute()) || isSensitive(spelled)) {
    throw Failure(Fault::sensitivePath,
                  fmt::format("{} may hold secrets, so the file tools do not read or change it. "
                              "Ask the user for what you need from it.",
                              path));
  }
  return rooted;
}

Task<FileState> Files::state(RootedPath path, std::stop_token stop) {
  std::vector<RootedPath> paths(1, path);
  std::vector<FileState> found = co_await states(std::move(paths), stop);
  co_return std::move(found.front());
}

Task<std::vector<FileState>> Files::states(std::vector<RootedPath> paths, std::stop_token stop) {
  co_await recover();
  co_return co_await state_->buffers.states(std::move(paths), stop);
}

Task<Json> Files::excerpt(Path path, std::optional<workspace::Range> range, std::stop_token stop) {
  constexpr size_t excerptBytes = size_t{96} << 10;
  const FileState file = co_await state(resolve(path.native()), stop);
  const workspace::Content& content = requireContent(file);
  remember(file.path, content);
  const workspace::Counting counting = documents().counting();
  co_return co_await async::offload([&] {
    const Excerpt page(file, 1, excerptBytes, excerptBytes);
    Json result{{"path", file.path.name}, {"digest", content.digest()}};
    if (!range)
      return result.set("text", page.text).set("truncated", page.nextLine != 0 || page.lineCut);

    const workspace::Text text =
        file.source == workspace::Source::buffer && file.document
            ? file.document->text
            : workspace::Text(toValidUtf8(workspace::withoutBom(content.bytes())), counting);
    const std::string selected = text.slice(*range);
    const bool endsAtLineStart = range->end.character == 0 && range->end.line > range->start.line;
    return result.set("text", utf8Prefix(selected, excerptBytes))
        .set("truncated", selected.size() > excerptBytes)
        .set("startLine", range->start.line + 1)
        .set("endLine", range->end.line + (endsAtLineStart ? 0 : 1));
  });
}

Task<std::vector<FileState>> Files::unsavedStates() {
  std::vector<FileState> found;
  for (const Document& document : documents().all()) {
    const std::optional<RootedPath> path = roots().locate(document.path);
    if (!path || !document.touched()) continue;
    try {
      FileState file = co_await state(*path);
      if (file.digest() != workspace::digestIn(file.disk.content)) found.push_back(std::move(file));
    } catch (const Failure&) {
      continue;  // The path is a folder or the like, which no buffer can stand in for.
    }
  }
  co_return found;
}

Task<std::vector<UnsavedBuffer>> Files::unsaved() {
  std::vector<FileState> found = co_await unsavedStates();
  std::vector<UnsavedBuffer> buffers;
  for (FileState& file : found) {
    if (!file.document || !file.content) continue;
    state_->listedUnsaved[file.document->uri] = file.document->baseline.disk;
    buffers.push_back({std::move(file.path), std::move(*file.content), file.document->changedAt,
                       file.disk.content.has_value()});
  }
  co_return buffers;
}

Task<> Files::save(std::vector<Path> paths, std::stop_token stop) {
  constexpr int attempts = 3;
  for (const Path& real : paths) {
    const std::optional<RootedPath> path = roots().locate(real);
    if (!path || !documents().find(real)) continue;
    // The editor saves only the version that it is asked to, and the user may be typing.
    for (int attempt = 0;; ++attempt) {
      const FileState file = co_await state(*path, stop);
      if (!file.dirty || !file.document) break;
      requireNoConflict(file);
      if (attempt == attempts) {
        throw Failure(
            Fault::unsavedChanges,
            fmt::format("The editor did not save {}. Ask the user to save it.", path->name));
      }
      const bool saved = co_await state_->buffers.save(*file.document, stop);
      async::throwIfCancelled(stop);
      if (saved) break;
    }
  }
}

Task<std::vector<WrittenFile>> Files::write(call::SessionContext& session, WriteRequest request,
                                            std::stop_token stop) {
  return state_->writer.write(session, std::move(request), std::move(stop));
}

Task<> Files::recover(call::SessionContext* session) { return state_->writer.recover(session); }

void Files::remember(const RootedPath& path, const workspace::Content& content) {
  state_->versions.add(path.absolute(), content);
}

std::optional<workspace::Content> Files::recall(const RootedPath& path,
                                                std::string_view digestPrefix) const {
  return state_->versions.find(path.absolute(), digestPrefix);
}

Task<> Files::close() {
  state_->recoveryTimer.cancel();
  co_await state_->buffers.close();
  co_await state_->recovery.join();
}

}  // namespace lockstep::edits
