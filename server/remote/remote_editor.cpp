#include "server/remote/remote_editor.hpp"

#include "base/failure.hpp"
#include "server/remote/buffer_messages.hpp"

namespace lockstep::remote {
namespace {

using DocumentEvent = workspace::Documents::Event;

constexpr std::chrono::seconds longestPatience{5};
constexpr const char* notAnswering = "it is not answering, and may be suspended";

}  // namespace

RemoteEditor::RemoteEditor(Directory& directory, workspace::Documents& documents,
                           async::Duration editorTimeout)
    : directory_(directory),
      documents_(documents),
      patience_(std::min<async::Duration>(editorTimeout, longestPatience)) {}

void RemoteEditor::choose() {
  if (link_ && !link_->alive()) noteEnd(link_.get());
  if (link_ && !isIdle()) return;
  for (const std::string& name : directory_.editors()) {
    if (link_ && link_->name() == name) return;
    if (gone_.contains(name)) continue;
    if (std::shared_ptr<Link> link = directory_.connect(name)) {
      use(std::move(link));
      return;
    }
    // In a turn, so that there is a session to tell.
    if (directory_.distrusts(name) && !isIdle()) {
      gone_.insert(name);
      onWarning(
          "An editor has this folder open, but its unsaved text cannot be seen from here: it runs "
          "as another user or under other seccomp filters, as in a container or a Flatpak. Save "
          "your files there, or start Lockstep from that editor's terminal.");
    }
  }
}

void RemoteEditor::use(std::shared_ptr<Link> link) {
  release();
  link_ = std::move(link);
  protocol::Peer& peer = link_->peer();
  peer.onNotification("buffers/editor", [this](const JsonReader& params) {
    introduced_ = true;
    native_ = params["native"].boolean();
    holdsEdits_ = params["holdsEdits"].boolean();
    documents_.setCounting(decodeCounting(params["counting"]));
  });
  peer.onNotification("buffers/changed", [this](const JsonReader& params) { noteChange(params); });
  peer.onNotification("buffers/closed", [this](const JsonReader& params) {
    buffers_.erase(params["uri"].text());
    documents_.close(params["uri"].text());
  });
  link_->spawn(awaitEnd(link_.get()));
}

void RemoteEditor::release() {
  if (const std::shared_ptr<Link> link = std::exchange(link_, nullptr)) link->peer().close();
  introduced_ = native_ = holdsEdits_ = stalled_ = false;
  for (const auto& [uri, buffer] : std::exchange(buffers_, {})) documents_.close(uri);
}

Task<> RemoteEditor::awaitEnd(Link* link) {
  co_await link->untilClosed(std::stop_token());
  noteEnd(link);
}

void RemoteEditor::noteEnd(const Link* link) {
  if (link != link_.get()) return;
  gone_.insert(link->name());
  const bool wasUsed = introduced_;
  release();
  if (!wasUsed) return;
  choose();
  onWarning(link_ ? "The editor has gone, so Lockstep goes on with another editor's buffers."
                  : goneWarning);
}

void RemoteEditor::noteChange(const JsonReader& change) {
  const std::string& uri = change["uri"].text();
  workspace::Document& buffer = buffers_[uri];
  const workspace::Document* shown = documents_.findUri(uri);
  // This process may have found since that the buffer agrees with a newer file.
  if (shown != nullptr) buffer.baseline = shown->baseline;
  applyChange(buffer, change);
  DocumentEvent event = change["saved"].boolean() ? DocumentEvent::saved : DocumentEvent::changed;
  if (shown == nullptr) event = DocumentEvent::opened;
  documents_.mirror(event, buffer);
}

/// A file whose buffer has nothing unsaved can be written on disk, with no need of the editor.
void RemoteEditor::setStalled(bool stalled) {
  if (!stalled && !stalled_) return;
  for (auto& [uri, buffer] : buffers_) {
    const workspace::Document* shown = documents_.findUri(uri);
    if (!stalled && shown == nullptr) documents_.mirror(DocumentEvent::opened, buffer);
    if (stalled && shown != nullptr && !shown->touched()) {
      buffer.baseline = shown->baseline;
      documents_.close(uri);
    }
  }
  if (std::exchange(stalled_, stalled) || !stalled) return;
  onWarning(introduced_ ? "The editor is not answering. Until it does, files with unsaved changes "
                          "cannot be edited, and the others are edited on disk."
                        : "The editor is not answering. Until it does, files are read from disk, "
                          "and those with unsaved changes cannot be edited.");
}

Task<> RemoteEditor::refresh(std::vector<Path> paths, std::stop_token stop) {
  Json params{{"paths", Json::array()}};
  choose();
  if (!link_) co_return;
  for (const Path& path : paths) params.edit("paths").push(encodePath(path));
  while (const std::shared_ptr<Link> link = link_) {
    try {
      const std::optional<Json> answer =
          co_await link->askWithin(patience_, "buffers/refresh", params, stop);
      if (link != link_) continue;
      setStalled(!answer);
      co_return;
    } catch (const Failure&) {
      if (link->alive()) throw;
    }
    noteEnd(link.get());
    choose();
  }
}

Task<Json> RemoteEditor::ask(std::string method, Json params, std::stop_token stop) {
  const std::shared_ptr<Link> link = link_;
  if (!link || link->stalled()) throw Failure(Fault::ioError, link ? notAnswering : "it has gone");
  co_return co_await link->ask(std::move(method), std::move(params), stop);
}

Task<std::optional<std::string>> RemoteEditor::checkEdit(const editor::EditRequest& request,
                                                         std::stop_token stop) {
  const std::shared_ptr<Link> link = link_;
  if (!link) co_return std::nullopt;
  try {
    const std::optional<Json> reason =
        co_await link->askWithin(patience_, "buffers/checkEdit", encodeEdit(request, false), stop);
    if (reason && reason->isString()) co_return reason->text();
  } catch (const Failure&) {
    // The write itself finds out what has become of the editor.
    async::throwIfCancelled(stop);
  }
  co_return std::nullopt;
}

void RemoteEditor::showWaiting(const std::optional<std::string>& reason) {
  if (link_) link_->peer().notify("buffers/waiting", {{"reason", reason}});
}

Task<editor::EditReply> RemoteEditor::applyEdit(const editor::EditRequest& request,
                                                std::stop_token stop) {
  if (!link_ || !link_->alive()) co_return editor::EditReply{false, "it has gone"};
  if (link_->stalled()) co_return editor::EditReply{false, notAnswering};
  const Json reply = co_await ask("buffers/applyEdit", encodeEdit(request, !native_), stop);
  co_return editor::EditReply{reply["applied"].boolean(), reply["reason"].text(),
                              reply["busy"].boolean()};
}

Task<> RemoteEditor::moved(std::string uri, Path from, Path to, std::stop_token stop) {
  Json params{{"uri", uri}, {"from", encodePath(from)}, {"to", encodePath(to)}};
  co_await ask("buffers/moved", std::move(params), stop);
}

Task<bool> RemoteEditor::save(std::string uri, int64_t version, std::stop_token stop) {
  Json params{{"uri", uri}, {"version", version}};
  const Json saved = co_await ask("buffers/save", std::move(params), stop);
  co_return saved.boolean();
}

Task<> RemoteEditor::reload(std::string uri, int64_t version, std::stop_token stop) {
  Json params{{"uri", uri}, {"version", version}};
  co_await ask("buffers/reload", std::move(params), stop);
}

Task<std::vector<editor::Diagnostic>> RemoteEditor::diagnostics(std::optional<std::string> uri,
                                                                std::chrono::milliseconds wait,
                                                                std::stop_token stop) {
  Json params{{"uri", uri}, {"waitMs", wait.count()}};
  const Json found = co_await ask("buffers/diagnostics", std::move(params), stop);
  co_return decodeDiagnostics(JsonReader(found));
}

}  // namespace lockstep::remote
