#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "server/config/paths.hpp"
#include "server/edits/edit_hold.hpp"
#include "server/edits/unlogged_write.hpp"
#include "server/edits/write_plan.hpp"

namespace lockstep::edits {

/// What the user must know of a write: that it was cut short, or that a file was kept aside.
struct WriteNote {
  /// The session that has it as a notice. If there is none yet, it comes again with the next.
  std::string sessionId;
  std::string message;
};

/// The one write path. The disk goes first and the buffers last, since only the disk can be taken
/// back without the editor's help.
class Writer {
 public:
  Writer(const Locator& locator, Buffers& buffers, checkpoints::Store& store,
         const config::Paths& paths)
      : locator_(locator), buffers_(buffers), store_(store), paths_(paths) {}

  WriteObserver* observer = nullptr;
  /// Hears each note, as one may reach no session that the user is shown.
  std::function<void(const WriteNote&)> onNote = [](const WriteNote& /*note*/) {};

  /// The first root, in whose state folder writes are recorded while they are under way.
  void setWorkspace(Path root);

  /// All or nothing, through buffers where files are open, and logged as `files.changed`. Policy is
  /// the caller's job. Throws `stale` or `exists` if a digest does not hold, and `conflict`,
  /// `unsavedChanges`, `editUnconfirmed` or `ioError`. It waits for a busy editor, with no lock
  /// held.
  Task<std::vector<WrittenFile>> write(call::SessionContext& session, WriteRequest request,
                                       std::stop_token stop);
  /// Finishes or takes back a write that a crash cut short. Reads and writes call it themselves;
  /// call it before anything else looks at the disk. After the first time it is free.
  Task<> recover(call::SessionContext* session = nullptr);
  /// Logs a write of this session's that was made, but that a crash or a full disk kept out of its
  /// log. Call it before anything relies on the log.
  Task<> logUnlogged(call::SessionContext& session);

 private:
  Task<WritePlan> planFor(const WriteRequest& request, std::stop_token stop);
  Task<> awaitEditor(const WriteRequest& request, EditHold& hold, std::stop_token stop);
  Task<std::vector<WrittenFile>> attempt(call::SessionContext& session, WriteRequest& request,
                                         const EditHold& hold, std::stop_token stop);
  Path intentPath() const;
  Task<workspace::IntentFile> lock(std::stop_token stop);
  Task<> settle(workspace::IntentFile& lock);
  Task<bool> editorMadeItsPart(const workspace::WriteIntent& intent);
  Task<BufferOutcome> commit(WritePlan& plan, const std::string& label, const EditHold& hold,
                             std::stop_token stop);
  void requireNoNewTyping(const WritePlan& plan) const;
  Task<> saveCleanBuffers(const WritePlan& plan, std::stop_token stop);
  Task<std::vector<WrittenFile>> outcomeOf(const WritePlan& plan);
  void tell(call::SessionContext& session);

  const Locator& locator_;
  Buffers& buffers_;
  checkpoints::Store& store_;
  const config::Paths& paths_;
  Path root_;
  async::Mutex writing_;
  bool recovered_ = false;
  /// For the user, as soon as there is a session to tell.
  std::vector<std::string> notes_;
};

}  // namespace lockstep::edits
