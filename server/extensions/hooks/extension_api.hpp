#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/async/sync.hpp"
#include "protocol/peer.hpp"
#include "server/call/session_context.hpp"
#include "server/extensions/spec.hpp"

namespace lockstep::extensions {

/// The methods that one extension may call on Lockstep: `ui.notify`, `ui.ask` and `session.tools`.
class ExtensionApi {
 public:
  explicit ExtensionApi(const ProgramSpec& spec) : spec_(spec) {}

  /// Registers the methods with a new connection.
  void serve(protocol::Peer& peer);

  /// Lets the extension address the session, and renews its allowance of notices for a turn.
  void beginTurn(call::SessionContext& session);
  void forget(const call::SessionContext& session) { sessions_.erase(session.id()); }

  /// While a request to the extension is open, the extension may ask that session's user. The
  /// request's timeout is paused while the user is being asked.
  void beginRequest(call::SessionContext& session, std::string callId, async::Deadline& deadline);
  /// Withdraws a question that is still open.
  Task<> endRequest();

  /// False if the extension has taken the tool away from the session.
  bool allows(const call::SessionContext& session, const std::string& tool) const;

 private:
  struct SessionState {
    call::SessionContext* session = nullptr;
    size_t notices = 0;
    std::optional<std::vector<std::string>> only;
    std::vector<std::string> without;
  };
  struct OpenRequest {
    call::SessionContext* session = nullptr;
    std::string callId;
    async::Deadline* deadline = nullptr;
    size_t questions = 0;
  };

  SessionState& sessionOf(const JsonReader& params);
  Task<Json> ask(const JsonReader& params);
  void notify(const JsonReader& params);
  void restrictTools(const JsonReader& params);

  const ProgramSpec& spec_;
  std::map<std::string, SessionState> sessions_;
  OpenRequest request_;
  async::Mutex asking_;
};

}  // namespace lockstep::extensions
