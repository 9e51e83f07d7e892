#include "server/edits/writer.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "base/async/scope.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "server/events/error.hpp"
#include "workspace/documents/translation.hpp"
#include "workspace/text/merge.hpp"

namespace lockstep::edits {
namespace {

using workspace::Content;
using workspace::FileState;

/// The user began a command between the editor's last check and the edit. Nothing was written.
class EditorBusy : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

std::vector<WrittenFile> plannedFiles(const WritePlan& plan) {
  std::vector<WrittenFile> files;
  files.reserve(plan.parts.size());
  for (const WritePlan::Part& part : plan.parts) {
    files.push_back({.path = part.state.path,
                     .before = part.state.content,
                     .after = part.after,
                     .current = part.after,
                     .unsaved = part.buffer.has_value(),
                     .movedFrom = part.movedFrom});
  }
  return files;
}

events::FilesChanged plannedEvent(const WriteRequest& request, const WritePlan& plan,
                                  const std::vector<WrittenFile>& files) {
  events::FilesChanged event = request.event;
  for (size_t index = 0; index < files.size(); ++index) {
    const WritePlan::Part& part = plan.parts[index];
    if (part.buffer || part.onDisk) event.files.push_back(files[index].logged());
  }
  return event;
}

bool wasMade(const WritePlan& plan, const WritePlan::Part& part) {
  return part.buffer ? plan.buffers[*part.buffer].confirmed : part.onDisk;
}

bool showsOnly(const workspace::Document& document, const BufferChange& change) {
  return workspace::agrees(document.text.toString(), change.edit.text,
                           workspace::FinalNewline::editors);
}

/// Brings a planned file up to date with what its buffer shows after the write.
void observeBuffer(WrittenFile& file, const WritePlan& plan, const WritePlan::Part& part,
                   const FileState& now) {
  file.current = now.content;
  file.unsaved = now.dirty;
  if (now.document) file.version = now.document->version;
  const BufferChange* change = part.buffer ? &plan.buffers[*part.buffer] : nullptr;
  if (change == nullptr || !change->confirmed) {
    file.after = file.before;
  } else if (now.content && now.document && now.source == workspace::Source::buffer &&
             showsOnly(*now.document, *change)) {
    // Only the editor's encoding or endings can differ from the plan. Any other difference may be
    // typing, even if it has been saved.
    file.after = now.content;
  }
  if (file.after && now.content) file.after->mode = now.content->mode;
}

[[noreturn]] void throwUnconfirmed(const std::string& reason, const WritePlan& plan,
                                   const std::vector<WrittenFile>& files) {
  std::string message = reason + ". Nothing was rolled back; read these files before you go on.";
  Json states = Json::array();
  for (size_t index = 0; index < files.size(); ++index) {
    const WritePlan::Part& part = plan.parts[index];
    const char* notMade = part.buffer ? "unconfirmed" : "unchanged";
    const char* state = wasMade(plan, part) ? "written" : notMade;
    message += fmt::format("\n{}: {}", files[index].path.name, state);
    states.push({{"path", files[index].path.name},
                 {"state", state},
                 {"digest", workspace::digestIn(files[index].current)}});
  }
  throw events::DetailedFailure(Fault::editUnconfirmed, message, {{"files", std::move(states)}});
}

}  // namespace

void Writer::setWorkspace(Path root) {
  if (root != root_) recovered_ = false;
  root_ = std::move(root);
}

/// Not worked out ahead: the first digest starts OpenSSL, which would be a third of start-up.
Path Writer::intentPath() const { return paths_.filesState(root_) / "write.intent"; }

Task<std::vector<WrittenFile>> Writer::write(call::SessionContext& session, WriteRequest request,
                                             std::stop_token stop) {
  co_await recover(&session);
  co_await logUnlogged(session);
  EditHold hold(buffers_.editor, request.since);
  while (true) {
    co_await awaitEditor(request, hold, stop);
    std::string reason;
    try {
      co_return co_await attempt(session, request, hold, stop);
    } catch (const EditorBusy& busy) {
      reason = busy.what();
    }
    co_await hold.pause(reason, stop);
  }
}

Task<WritePlan> Writer::planFor(const WriteRequest& request, std::stop_token stop) {
  std::vector<workspace::RootedPath> paths;
  paths.reserve(request.changes.size());
  for (const FileChange& change : request.changes) paths.push_back(change.path);
  std::vector<FileState> found = co_await buffers_.states(std::move(paths), stop);
  co_return co_await async::offload([&] { return WritePlan(request.changes, std::move(found)); });
}

Task<> Writer::awaitEditor(const WriteRequest& request, EditHold& hold, std::stop_token stop) {
  const auto isOpen = [&](const FileChange& change) {
    return buffers_.documents.find(change.path.absolute()).has_value();
  };
  if (buffers_.editor == nullptr || !buffers_.editor->holdsEdits() ||
      std::ranges::none_of(request.changes, isOpen)) {
    co_return;
  }
  editor::EditRequest edit{.label = request.label};
  try {
    WritePlan plan = co_await planFor(request, stop);
    for (BufferChange& change : plan.buffers) edit.edits.push_back(std::move(change.edit));
  } catch (const Failure&) {
    co_return;  // Another write may be half made. Only the check under the lock decides.
  }
  if (!edit.edits.empty())
    co_await hold.untilHarmless(std::move(edit), buffers_.checkPatience(), stop);
}

Task<std::vector<WrittenFile>> Writer::attempt(call::SessionContext& session, WriteRequest& request,
                                               const EditHold& hold, std::stop_token stop) {
  const async::Mutex::Guard alone = co_await writing_.lock(stop);
  WritePlan plan = co_await planFor(request, stop);
  std::vector<WrittenFile> files = plannedFiles(plan);
  if (observer != nullptr) co_await observer->beforeWrite(session, request, files);
  BufferOutcome outcome;
  std::vector<WrittenFile> changed;
  const UnloggedWrite unlogged(session);
  const auto change = [&]() -> Task<> {
    try {
      events::FilesChanged planned = plannedEvent(request, plan, files);
      co_await unlogged.begin(std::move(planned));
      outcome = co_await commit(plan, request.label, hold, stop);
      if (outcome.kind == BufferOutcome::Kind::applied) co_await saveCleanBuffers(plan, stop);
      files = co_await outcomeOf(plan);
    } catch (const Failure& failure) {
      if (notes_.empty()) throw;
      throw Failure(failure.fault(), fmt::format("{} {}", failure.what(), join(notes_, " ")));
    }
    for (const WrittenFile& file : files) {
      events::LoggedChange logged = file.logged();
      if (logged.before == logged.after) continue;
      changed.push_back(file);
      request.event.files.push_back(std::move(logged));
    }
  };
  const auto report = [&]() -> Task<> {
    if (changed.empty()) unlogged.end();
    tell(session);
    if (observer != nullptr) co_await observer->afterWrite(session, request, changed);
  };
  co_await async::finally(change(), report());
  try {
    if (!changed.empty()) session.recordClosing(std::move(request.event));
  } catch (const Failure& failure) {
    throw Failure(
        failure.fault(),
        fmt::format("The files were written, and will be logged once the log can grow. {}",
                    failure.what()));
  }
  unlogged.end();
  if (outcome.kind != BufferOutcome::Kind::applied) throwUnconfirmed(outcome.reason, plan, files);
  co_return files;
}

/// Throws if nothing was written, or all of it was taken back.
Task<BufferOutcome> Writer::commit(WritePlan& plan, const std::string& label, const EditHold& hold,
                                   std::stop_token stop) {
  std::optional<workspace::IntentFile> intentFile;
  std::optional<workspace::DiskWrite> disk;
  if (!plan.disk.empty()) {
    intentFile.emplace(co_await lock(stop));
    co_await settle(*intentFile);
    disk.emplace(*intentFile);
  }
  async::throwIfCancelled(stop);

  const ScopeExit keepNotes([&] {
    if (disk) notes_.insert(notes_.end(), disk->notes().begin(), disk->notes().end());
  });
  const auto editBuffers = [&]() -> Task<BufferOutcome> {
    requireNoNewTyping(plan);
    BufferOutcome edited = co_await buffers_.apply(plan.buffers, label, hold.waited(), stop);
    if (edited.kind == BufferOutcome::Kind::busy) throw EditorBusy(edited.reason);
    if (edited.kind == BufferOutcome::Kind::refused)
      throw Failure(Fault::stale, edited.reason + ".");
    co_return edited;
  };
  const auto rollBack = [&]() -> Task<> {
    if (disk) co_await async::offload(async::Lane::sync, [&] { disk->rollBack(); });
  };
  if (disk)
    co_await async::offload(async::Lane::sync,
                            [&] { disk->commit(plan.disk, plan.bufferIntents()); });
  BufferOutcome outcome = co_await async::onFailure(editBuffers(), rollBack());
  if (disk) co_await async::offload(async::Lane::sync, [&] { disk->finish(); });
  co_return outcome;
}

/// The loop went on while the disk was written, and the user may have begun to type in such a file.
void Writer::requireNoNewTyping(const WritePlan& plan) const {
  for (const WritePlan::Part& part : plan.parts) {
    if (!part.onDisk) continue;
    const std::optional<workspace::Document> now =
        buffers_.documents.find(part.state.path.absolute());
    const std::optional<workspace::Document>& then = part.state.document;
    if (now && now->touched() && (!then || then->text != now->text)) {
      throw Failure(Fault::stale, fmt::format("{} was changed in the editor during the write.",
                                              part.state.path.name));
    }
  }
}

/// A buffer that held nothing unsaved, and now holds nothing but this edit, is saved.
Task<> Writer::saveCleanBuffers(const WritePlan& plan, std::stop_token stop) {
  for (const WritePlan::Part& part : plan.parts) {
    if (!part.buffer || part.state.dirty) continue;
    const BufferChange& change = plan.buffers[*part.buffer];
    const workspace::Document* open = buffers_.documents.findUri(change.edit.uri);
    if (open == nullptr) continue;
    const workspace::Document now = *open;
    bool damaging = false;
    const bool onlyOurs = co_await async::offload([&] {
      damaging = savingDamages(part.state);
      return showsOnly(now, change);
    });
    if (damaging) {
      notes_.push_back(fmt::format(
          "{} was edited but not saved: the editor could not decode some of its bytes, and saving "
          "would replace them. Reopen it with the right encoding first.",
          part.state.path.name));
    } else if (onlyOurs) {
      co_await buffers_.save(now, stop);
    }
  }
}

/// The write stands by now, so a file that cannot be looked at is reported as it was planned.
Task<std::vector<WrittenFile>> Writer::outcomeOf(const WritePlan& plan) {
  std::vector<WrittenFile> files = plannedFiles(plan);
  for (size_t index = 0; index < files.size(); ++index) {
    const WritePlan::Part& part = plan.parts[index];
    WrittenFile& file = files[index];
    const std::optional<uint32_t> oldMode = file.before ? file.before->mode : std::nullopt;
    if (file.after && !file.after->mode && !file.after->symlink) file.after->mode = oldMode;
    if (!part.state.document) continue;
    try {
      if (!part.onDisk && file.after && file.after->mode && file.after->mode != oldMode) {
        co_await async::offload([&] { workspace::setMode(file.path, *file.after->mode); });
      }
      const std::vector<workspace::RootedPath> path(1, file.path);
      const std::vector<FileState> now = co_await buffers_.states(path, std::stop_token());
      if (part.onDisk) continue;
      co_await async::offload([&] { observeBuffer(file, plan, part, now.front()); });
    } catch (const Failure& failure) {
      notes_.emplace_back(failure.what());
    }
  }
  co_return files;
}

Task<workspace::IntentFile> Writer::lock(std::stop_token stop) {
  using namespace std::chrono_literals;
  const auto giveUp = std::chrono::steady_clock::now() + 60s;
  const Path path = intentPath();
  while (std::chrono::steady_clock::now() < giveUp) {
    std::optional<workspace::IntentFile> file =
        co_await async::offload([&] { return workspace::IntentFile::tryLock(path); });
    if (file) co_return std::move(*file);
    co_await async::sleep(3ms, stop);
  }
  throw Failure(Fault::ioError,
                "Another Lockstep has been writing to this workspace for a minute. Try again once "
                "it has finished or been stopped.");
}

Task<> Writer::recover(call::SessionContext* session) {
  if (!recovered_) {
    const async::Mutex::Guard alone = co_await writing_.lock();
    const Path path = intentPath();
    const size_t known = notes_.size();
    try {
      if (!recovered_ && ::access(path.c_str(), F_OK) == 0) {
        // A server that holds the lock is alive, and settled any such write when it took it.
        std::optional<workspace::IntentFile> file = workspace::IntentFile::tryLock(path);
        if (file) co_await settle(*file);
      }
    } catch (const Failure& failure) {
      notes_.emplace_back(failure.what());
    }
    recovered_ = path == intentPath();
    // Below, the lock may already be the next caller's.
    if (session != nullptr) tell(*session);
    for (size_t index = known; index < notes_.size(); ++index) onNote({"", notes_[index]});
  }
  if (session != nullptr && !writing_.locked()) tell(*session);
}

Task<> Writer::logUnlogged(call::SessionContext& session) {
  const UnloggedWrite unlogged(session);
  if (!unlogged.exists()) co_return;
  const async::Mutex::Guard alone = co_await writing_.lock();
  if (unlogged.exists()) co_await unlogged.recover(locator_.roots(), buffers_, store_);
}

Task<> Writer::settle(workspace::IntentFile& lock) {
  const std::optional<workspace::WriteIntent> intent = lock.unfinished();
  if (!intent) co_return;
  const bool buffersMade = co_await editorMadeItsPart(*intent);
  workspace::DiskWrite disk(lock, *intent);
  const bool finished = co_await async::offload([&] {
    const bool forward = intent->done || (intent->buffers.empty() ? disk.complete() : buffersMade);
    forward ? disk.finish() : disk.rollBack();
    return forward;
  });
  std::vector<std::string> names;
  for (const workspace::WriteIntent::File& file : intent->files) names.push_back(file.path.name);
  notes_.push_back(fmt::format(
      "Lockstep was stopped while it was writing {}{}. That write has now been {}.",
      names.size() > 1 ? fmt::format("{} files: ", names.size()) : "",
      firstLine(join(names, ", "), 300),
      finished ? "finished"
               : "taken back: each file that nobody has edited since is as it was before"));
  notes_.insert(notes_.end(), disk.notes().begin(), disk.notes().end());
}

Task<bool> Writer::editorMadeItsPart(const workspace::WriteIntent& intent) {
  for (const workspace::WriteIntent::Buffer& buffer : intent.buffers) {
    const std::vector<workspace::RootedPath> path(1, buffer.path);
    try {
      const std::vector<FileState> now = co_await buffers_.states(path, std::stop_token());
      const std::string_view bytes =
          workspace::bytesIn(now.front().content).value_or(buffer.before);
      const bool made = co_await async::offload(
          [&] { return workspace::containsChange(buffer.before, buffer.after, bytes); });
      if (made) co_return true;
    } catch (const Failure&) {
      continue;  // What cannot be read does not hold the edit.
    }
  }
  co_return false;
}

void Writer::tell(call::SessionContext& session) {
  for (const std::string& note : std::exchange(notes_, {})) {
    session.notice(call::Level::warning, note);
    onNote({session.id(), note});
  }
}

}  // namespace lockstep::edits
