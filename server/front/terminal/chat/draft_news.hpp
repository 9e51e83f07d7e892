#pragma once

#include <set>
#include <string>

#include "server/front/terminal/chat/shown_session.hpp"

namespace lockstep::terminal {

/// Says when a draft that the user has left at work needs an answer, or has finished.
class DraftNews final : public api::Subscriber {
 public:
  DraftNews(ShownSession& shown, Display& display) : shown_(shown), display_(display) {
    shown.host().subscribeToAll(*this);
  }

  void onEvent(const api::Delivery& delivery) override;
  void onDelta(const std::string& /*sessionId*/, const events::Delta& /*delta*/) override {}
  void onLogLost(const std::string& sessionId, const std::string& /*turnId*/,
                 const std::string& message) override {
    tell(sessionId, "has failed: " + message);
  }
  /// One about no session has no other way to the user.
  void onWarning(const std::string& sessionId, const std::string& message) override {
    if (sessionId.empty()) shown_.onWarning(sessionId, message);
  }

 private:
  void tell(const std::string& sessionId, std::string_view news);

  ShownSession& shown_;
  Display& display_;
  /// The sessions whose turn is the model's, and not a merge or an undo.
  std::set<std::string> answering_;
};

}  // namespace lockstep::terminal
