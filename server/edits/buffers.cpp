#include "server/edits/buffers.hpp"

#include <algorithm>

#include "base/failure.hpp"
#include "base/scope_exit.hpp"
#include "workspace/documents/translation.hpp"
#include "workspace/text/merge.hpp"

namespace lockstep::edits {
namespace {

using namespace std::chrono_literals;
using Kind = BufferOutcome::Kind;

/// For the `didChange` of an edit that the editor says it has made.
constexpr auto confirmationPatience = 2s;
/// For the typing that explains a refusal, so that the next try does not meet the same fate.
constexpr auto refusalPatience = 600ms;
/// For the reply to an edit whose call has been cancelled.
constexpr auto cancelPatience = 1s;
/// For the `didSave` that would explain a change on disk.
constexpr auto savePatience = 200ms;

bool holdsEdit(const BufferChange& change, const std::vector<workspace::Text>& texts) {
  return std::any_of(texts.begin(), texts.end(), [&](const workspace::Text& text) {
    const std::string now = text.toString();
    return now == change.edit.text ||
           workspace::containsChange(change.before.toString(), change.edit.text, now);
  });
}

bool allConfirmed(const std::vector<BufferChange*>& batch) {
  return std::all_of(batch.begin(), batch.end(), [](auto* change) { return change->confirmed; });
}

}  // namespace

BufferChange::BufferChange(const workspace::Document& document, std::string target)
    : edit{document.uri, document.path, document.version,
           workspace::editsBetween(document.text.toString(), target, document.text.counting()),
           std::move(target)},
      before(document.text) {}

Task<std::vector<workspace::FileState>> Buffers::states(std::vector<workspace::RootedPath> paths,
                                                        std::stop_token stop) {
  const auto isMoving = [&](const auto& path) { return moving_.contains(path.absolute()); };
  while (!moving_.empty() && std::ranges::any_of(paths, isMoving)) co_await followed_.wait(stop);
  std::vector<workspace::FileState> found = co_await look(paths, stop);
  // An editor's save reaches the disk before word of it comes, and until then looks like a
  // conflict.
  const auto isNewConflict = [&](const workspace::FileState& state) {
    if (!state.conflict || !state.document || state.document->outOfSync) return false;
    const auto known = conflicts_.find(state.document->uri);
    return known == conflicts_.end() || known->second != workspace::digestIn(state.disk.content);
  };
  const auto giveUp = std::chrono::steady_clock::now() + savePatience;
  while (std::any_of(found.begin(), found.end(), isNewConflict) &&
         std::chrono::steady_clock::now() < giveUp) {
    co_await async::sleep(savePatience / 10, stop);
    found = co_await look(paths, stop);
  }
  for (const workspace::FileState& state : found) {
    if (state.conflict && state.document) {
      conflicts_[state.document->uri] = workspace::digestIn(state.disk.content);
    }
    documents.learn(state);
    reloadIfBehind(state);
  }
  co_return found;
}

Task<std::vector<workspace::FileState>> Buffers::look(
    const std::vector<workspace::RootedPath>& paths, std::stop_token stop) {
  std::vector<Path> real;
  real.reserve(paths.size());
  for (const workspace::RootedPath& path : paths) real.push_back(path.absolute());
  if (editor != nullptr) co_await editor->refresh(real, stop);

  std::vector<std::optional<workspace::Document>> open;
  open.reserve(real.size());
  for (const Path& path : real) open.push_back(documents.find(path));
  std::vector<workspace::FileState> found;
  co_await async::offload([&] {
    for (size_t index = 0; index < paths.size(); ++index) {
      async::throwIfCancelled(stop);
      found.push_back(workspace::stateOf(paths[index], workspace::readDisk(paths[index]),
                                         std::move(open[index])));
    }
  });
  co_return found;
}

Task<> Buffers::catchUp() {
  if (editor != nullptr) co_await editor->refresh(std::vector<Path>(), std::stop_token());
}

void Buffers::note(const workspace::Document& document) {
  if (documents.findUri(document.uri) == nullptr) {
    reloads_.erase(document.uri);
    conflicts_.erase(document.uri);
  }
  const auto watched = reported_.find(document.uri);
  if (watched == reported_.end() || document.outOfSync) return;
  watched->second.push_back(document.text);
  changed_.notify();
}

Task<BufferOutcome> Buffers::apply(std::vector<BufferChange>& changes, std::string label,
                                   std::chrono::milliseconds waited, std::stop_token stop) {
  std::vector<Batch> batches;
  for (BufferChange& change : changes) {
    if (batches.empty() || editor == nullptr || !editor->native()) batches.emplace_back();
    batches.back().push_back(&change);
  }
  BufferOutcome outcome;
  for (size_t index = 0; index < batches.size() && outcome.kind == Kind::applied; ++index) {
    outcome = co_await send(batches[index], label, waited, stop);
  }
  if (outcome.kind != Kind::refused && outcome.kind != Kind::busy) co_return outcome;

  for (BufferChange& change : changes) {
    if (!change.confirmed) continue;
    const bool undone = co_await takeBack(change, label);
    change.confirmed = !undone;
    if (!undone) outcome.kind = Kind::unconfirmed;
  }
  if (outcome.kind == Kind::unconfirmed) {
    outcome.reason += ", and did not take back the part that it had already made";
  }
  co_return outcome;
}

Task<BufferOutcome> Buffers::send(const Batch& batch, const std::string& label,
                                  std::chrono::milliseconds waited, std::stop_token stop) {
  const ScopeExit unwatch([&] { reported_.clear(); });
  editor::EditRequest request{.label = label, .waited = waited};
  for (const BufferChange* change : batch) {
    const workspace::Document* now = documents.findUri(change->edit.uri);
    if (editor == nullptr || now == nullptr || now->outOfSync ||
        now->version != change->edit.version || now->text != change->before) {
      co_return BufferOutcome{Kind::refused, "The buffer changed just before the edit was sent"};
    }
    reported_[change->edit.uri].clear();
    request.edits.push_back(change->edit);
  }
  const std::optional<editor::EditReply> reply = co_await ask(request, stop);
  const bool refused = reply && !reply->applied;
  async::Duration patience = refused ? refusalPatience : confirmationPatience;
  if (!reply || (refused && reply->busy)) patience = {};
  co_await confirm(batch, patience, refused);

  if (allConfirmed(batch)) co_return BufferOutcome{};
  if (refused && reply->busy) co_return BufferOutcome{Kind::busy, reply->reason};
  if (refused) {
    const std::string words = reply->reason.empty() ? "" : " (" + reply->reason + ")";
    co_return BufferOutcome{Kind::refused, "The editor refused the edit" + words};
  }
  co_return BufferOutcome{
      Kind::unconfirmed,
      reply ? "The editor said that it made the edit, but its text does not show it"
            : "The editor did not answer the request to make the edit"};
}

/// Nothing if no reply came.
Task<std::optional<editor::EditReply>> Buffers::ask(const editor::EditRequest& request,
                                                    std::stop_token stop) {
  // An edit that is sent cannot be recalled, so a cancelled call still waits a little for its fate.
  async::Deadline deadline(closing_.get_token(), editorTimeout_);
  const std::stop_callback hurry(
      stop, [&] { deadline.restart(std::min<async::Duration>(cancelPatience, editorTimeout_)); });
  try {
    co_return co_await editor->applyEdit(request, deadline.token());
  } catch (const std::runtime_error&) {
    co_return std::nullopt;
  }
}

Task<> Buffers::confirm(const Batch& batch, async::Duration patience, bool untilAnyChange) {
  const async::Deadline deadline(closing_.get_token(), patience);
  bool anyChange = false;
  while (true) {
    bool examined = false;
    for (BufferChange* change : batch) {
      const std::vector<workspace::Text> texts = std::exchange(reported_[change->edit.uri], {});
      if (change->confirmed || texts.empty()) continue;
      change->confirmed = co_await async::offload([&] { return holdsEdit(*change, texts); });
      examined = anyChange = true;
    }
    if (allConfirmed(batch) || (untilAnyChange && anyChange)) co_return;
    if (deadline.token().stop_requested()) co_return;
    if (examined) continue;
    try {
      co_await changed_.wait(deadline.token());
    } catch (const Cancelled&) {
      continue;  // For a last look at what has come.
    }
  }
}

Task<bool> Buffers::takeBack(BufferChange& change, const std::string& label) {
  constexpr int attempts = 5;
  for (int attempt = 0; attempt < attempts; ++attempt) {
    const workspace::Document* open = documents.findUri(change.edit.uri);
    if (open == nullptr) break;
    const workspace::Document now = *open;
    std::optional<BufferChange> reverse;
    co_await async::offload([&] {
      std::optional<std::string> text =
          workspace::mergeThreeWay(change.edit.text, change.before.toString(), now.text.toString());
      if (text) reverse.emplace(now, std::move(*text));
    });
    if (!reverse) break;
    if (reverse->edit.edits.empty()) co_return true;
    const Batch batch(1, &*reverse);
    const BufferOutcome outcome =
        co_await send(batch, label, std::chrono::milliseconds(), closing_.get_token());
    if (outcome.kind != Kind::refused) co_return outcome.kind == Kind::applied;
  }
  co_return false;
}

Task<bool> Buffers::save(workspace::Document document, std::stop_token stop) {
  if (editor == nullptr || !editor->native()) co_return false;
  const async::Deadline deadline(stop, editorTimeout_);
  try {
    co_return co_await editor->save(document.uri, document.version, deadline.token());
  } catch (const std::runtime_error&) {
    co_return false;
  }
}

void Buffers::reloadIfBehind(const workspace::FileState& state) {
  if (!state.document || state.source != workspace::Source::disk || !state.content ||
      state.content->symlink || editor == nullptr || !editor->native()) {
    return;
  }
  std::string& asked = reloads_[state.document->uri];
  const std::string wanted = std::to_string(state.document->version) + state.content->digest();
  if (std::exchange(asked, wanted) != wanted) background_.spawn(reload(*state.document));
}

Task<> Buffers::reload(workspace::Document document) {
  const async::Deadline deadline(closing_.get_token(), editorTimeout_);
  try {
    co_await editor->reload(document.uri, document.version, deadline.token());
  } catch (const std::runtime_error&) {
    co_return;  // The disk stays the file's source for as long as the buffer is behind.
  }
}

void Buffers::follow(const Path& from, const workspace::RootedPath& to) {
  const std::optional<workspace::Document> open = documents.find(from);
  if (!open || editor == nullptr || closing_.stop_requested()) return;
  background_.spawn(requestMove(open->uri, from, to));
}

Task<> Buffers::requestMove(std::string uri, Path from, workspace::RootedPath to) {
  const async::Deadline deadline(closing_.get_token(), editorTimeout_);
  try {
    {
      const auto source = moving_.insert(from);
      const auto destination = moving_.insert(to.absolute());
      const ScopeExit done([&] {
        moving_.erase(source);
        moving_.erase(destination);
        followed_.notify();
      });
      co_await editor->moved(uri, from, to.absolute(), deadline.token());
    }
    // A look has the buffer reloaded, if the file was edited on its way.
    const std::vector<workspace::RootedPath> path(1, to);
    co_await states(path, deadline.token());
  } catch (const std::runtime_error&) {
    co_return;  // The buffer keeps its name, and its text.
  }
}

Task<> Buffers::close() {
  closing_.request_stop();
  co_await background_.join();
}

}  // namespace lockstep::edits
