#pragma once

#include "server/edits/buffers.hpp"
#include "server/edits/locator.hpp"
#include "server/edits/write.hpp"
#include "workspace/checkpoints/store.hpp"

namespace lockstep::edits {

/// A write's `files.changed`, kept in the session's folder from before the first file is touched
/// until it is in the log. If the server dies or the log fails in between, it is logged later.
class UnloggedWrite {
 public:
  explicit UnloggedWrite(call::SessionContext& session) : session_(session) {}

  /// Also makes room for it in the log. If it throws, write nothing.
  Task<> begin(events::FilesChanged planned) const;
  /// It has been logged, or nothing was written.
  void end() const;

  bool exists() const;
  /// Logs it if the files show that it was made, and ends it. The disk must have been settled.
  Task<> recover(const workspace::Roots& roots, Buffers& buffers, checkpoints::Store& store) const;

 private:
  Path path() const { return session_.folder() / "unlogged-write"; }
  Task<bool> isLogged(const events::FilesChanged& planned) const;

  call::SessionContext& session_;
};

}  // namespace lockstep::edits
