#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/async/sync.hpp"
#include "protocol/peer.hpp"
#include "server/call/session_context.hpp"
#include "server/extensions/spec.hpp"

namespace lockstep::extensions {

/// The methods that one process of an extension may call on Lockstep: `ui.notify`, `ui.ask` and
/// `session.tools`.
class ExtensionApi {
 public:
  explicit ExtensionApi(const ProgramSpec& spec) : spec_(spec) {}

  /// Makes this process act on the same tool restrictions and notice allowances as `other`.
  void shareSessionsWith(const ExtensionApi& other) { sessions_ = other.sessions_; }
  /// Registers the methods with a new connection.
  void serve(protocol::Peer& peer);

  /// Lets the extension address the session, and renews its allowance of notices for a turn.
  void beginTurn(call::SessionContext& session);
  void forget(const call::SessionContext& session) { sessions_->erase(session.id()); }

  /// While a request to the extension is open, the extension may ask that session's user. The
  /// request's timeout is paused while the user is being asked.
  void beginRequest(call::SessionContext& session, std::string callId, async::Deadline& deadline);
  /// Withdraws a question that is still open.
  Task<> endRequest();
  bool hasOpenRequest() const { return request_.session != nullptr; }
  /// Whether the process is waiting for the user of a different session to answer a question.
  bool isAskingOtherThan(const call::SessionContext& session) const {
    return asking_.locked() && request_.session != &session;
  }
  /// Waits until a request ends or a question opens.
  Task<> awaitChange(std::stop_token stop) { return changed_.wait(std::move(stop)); }

  /// False if the extension has taken the tool away from the session.
  bool allows(const call::SessionContext& session, const std::string& tool) const;

 private:
  struct SessionState {
    call::SessionContext* session = nullptr;
    size_t notices = 0;
    std::optional<std::vector<std::string>> only;
    std::vector<std::string> without;
  };
  using SessionStates = std::map<std::string, SessionState>;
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
  std::shared_ptr<SessionStates> sessions_ = std::make_shared<SessionStates>();
  OpenRequest request_;
  async::Mutex asking_;
  async::Condition changed_;
};

}  // namespace lockstep::extensions
