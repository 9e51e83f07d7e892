#pragma once

#include <map>
#include <string>
#include <vector>

#include "server/call/session_context.hpp"
#include "server/review/messages.hpp"
#include "server/review/observed.hpp"

namespace lockstep::review {

/// The `data` of `command.recorded`.
struct CommandRecord {
  CommandEvidence facts;
  /// Empty for a background command, or if it could not be stored.
  StoredState state;

  static CommandRecord of(const CommandStart& start, const workspace::Roots& roots);
  static CommandRecord decode(const Json& data);
  Json toJson() const;

  /// `changed` is nothing if the state can no longer be compared.
  CommandEvidence judge(std::optional<std::vector<std::string>> changed) const;
};

/// The command records of open sessions. Editors ask at every pause in typing, so each log is read
/// only once.
class CommandRecords {
 public:
  void add(call::SessionContext& session, CommandRecord record);
  Task<std::vector<CommandRecord>> all(call::SessionContext& session);
  void forget(const call::SessionContext& session) { sessions_.erase(session.id()); }

 private:
  std::map<std::string, std::vector<CommandRecord>> sessions_;
  uint64_t added_ = 0;
};

}  // namespace lockstep::review
