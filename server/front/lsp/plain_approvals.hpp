#pragma once

#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

#include "base/files.hpp"
#include "protocol/peer.hpp"
#include "server/api/host.hpp"

namespace lockstep::lsp {

/// Asks an editor with no plugin for approvals, by `window/showMessageRequest`. Where it has none,
/// as Helix has not, the choices are offered as code actions.
class PlainApprovals {
 public:
  static constexpr std::string_view answerCommand = "lockstep.answer";

  PlainApprovals(protocol::Peer& peer, api::Host& host, bool showsDocuments)
      : peer_(peer), host_(host), showsDocuments_(showsDocuments) {}

  /// For `approval.requested`. Unless the editor is known to use code actions, an approval that it
  /// cannot show is denied, since nobody could ever answer it.
  Task<> ask(std::string sessionId, events::Event event, bool usesActions, bool inDraft);
  /// For `approval.resolved`.
  void withdraw(const std::string& sessionId, const std::string& approvalId);

  /// The code actions of the approvals that wait for one.
  Json::Array commands() const;
  /// Carries out one of those, given its argument.
  Task<> answer(const JsonReader& argument, Path actingFile);

 private:
  struct Open {
    std::string sessionId;
    events::ApprovalRequested question;
    bool usesActions = false;
    bool waitsForAction = false;
    /// Nothing is allowed that the user has not been shown whole.
    bool seen = false;
    std::stop_source withdrawn;
  };

  Task<> askByMessage(std::shared_ptr<Open> open);
  void askByAction(Open& open);
  void respond(const Open& open, events::Consent consent);

  protocol::Peer& peer_;
  api::Host& host_;
  bool showsDocuments_;
  std::map<std::string, std::shared_ptr<Open>> open_;
};

}  // namespace lockstep::lsp
