#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/edits/write_plan.hpp"

namespace lockstep::edits {

/// The one write path. The disk goes first and the buffers last, since only the disk can be taken
/// back without the editor's help.
class Writer {
 public:
  explicit Writer(Buffers& buffers) : buffers_(buffers) {}

  WriteObserver* observer = nullptr;

  /// Where this workspace's writes are recorded while they are under way.
  void setIntentPath(Path path);

  Task<std::vector<WrittenFile>> write(session::Scope& session, WriteRequest request,
                                       std::stop_token stop);
  Task<> recover(session::Scope* session);

 private:
  Task<workspace::IntentFile> lock(std::stop_token stop);
  Task<> settle(workspace::IntentFile& lock);
  Task<bool> editorMadeItsPart(const workspace::WriteIntent& intent);
  Task<BufferOutcome> commit(WritePlan& plan, const std::string& label, std::stop_token stop);
  void requireNoNewTyping(const WritePlan& plan) const;
  Task<> saveCleanBuffers(const WritePlan& plan, std::stop_token stop);
  Task<std::vector<WrittenFile>> outcomeOf(const WritePlan& plan);
  void tell(session::Scope& session);

  Buffers& buffers_;
  Path intentPath_;
  async::Mutex writing_;
  bool recovered_ = false;
  /// For the user, as soon as there is a session to tell.
  std::vector<std::string> notes_;
};

}  // namespace lockstep::edits
