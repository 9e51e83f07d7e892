#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/async/sync.hpp"
#include "protocol/json_reader.hpp"
#include "server/call/session_context.hpp"
#include "server/extensions/spec.hpp"

namespace lockstep::extensions {

/// Answers what one extension asks of Lockstep: `ui.notify`, `ui.ask` and `session.tools`.
class Desk {
 public:
  explicit Desk(const ProgramSpec& spec) : spec_(spec) {}

  /// Lets the extension address the session, and renews its allowance of notices for a turn.
  void admit(call::SessionContext& session);
  void forget(const call::SessionContext& session) { sessions_.erase(session.id()); }

  /// While Lockstep waits for the extension, it may ask that session's user. That holds the clock.
  void beginErrand(call::SessionContext& session, std::string callId, async::Deadline& deadline);
  /// Withdraws a question that is still open.
  Task<> endErrand();

  /// The methods that need no wait. Throws `RpcError` for any other.
  void handle(const std::string& method, const JsonReader& params);
  Task<Json> ask(const JsonReader& params);

  /// False if the extension has taken the tool away from the session.
  bool allows(const call::SessionContext& session, const std::string& tool) const;

 private:
  struct Visitor {
    call::SessionContext* session = nullptr;
    size_t notices = 0;
    std::optional<std::vector<std::string>> only;
    std::vector<std::string> without;
  };
  struct Errand {
    call::SessionContext* session = nullptr;
    std::string callId;
    async::Deadline* deadline = nullptr;
    size_t questions = 0;
  };

  Visitor& addressed(const JsonReader& params);
  void notify(const JsonReader& params);
  void narrow(const JsonReader& params);

  const ProgramSpec& spec_;
  std::map<std::string, Visitor> sessions_;
  Errand errand_;
  async::Mutex asking_;
};

}  // namespace lockstep::extensions
