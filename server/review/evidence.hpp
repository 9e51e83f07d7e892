#pragma once

#include <map>
#include <string>
#include <vector>

#include "server/call/session_context.hpp"
#include "server/review/messages.hpp"
#include "server/review/observed.hpp"

namespace lockstep::review {

/// The record of a command that is still running.
events::CommandRecorded recordOf(const CommandStart& start, const workspace::Roots& roots);

/// `changed` is nothing if the state that the command saw can no longer be compared.
CommandEvidence judge(const events::CommandRecorded& record,
                      std::optional<std::vector<std::string>> changed);

/// The command records of open sessions. Editors ask at every pause in typing, so each log is read
/// only once.
class CommandRecords {
 public:
  void add(call::SessionContext& session, events::CommandRecorded record);
  Task<std::vector<events::CommandRecorded>> all(call::SessionContext& session);
  void forget(const call::SessionContext& session) { sessions_.erase(session.id()); }

 private:
  std::map<std::string, std::vector<events::CommandRecorded>> sessions_;
  uint64_t added_ = 0;
};

}  // namespace lockstep::review
