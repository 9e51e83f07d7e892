#pragma once

#include <functional>
#include <string>

#include "server/api/host.hpp"
#include "server/remote/directory.hpp"
#include "server/session/sessions.hpp"

namespace lockstep::api {

/// For `session/list`: asks the workspace's other processes what their sessions are doing, and
/// tells them the same.
class SessionStates {
 public:
  SessionStates(session::Sessions& sessions, remote::Directory& directory)
      : sessions_(sessions), directory_(directory) {}

  /// Whether this window is attached to the session.
  std::function<bool(const std::string& sessionId)> isAttached;

  void answerOn(remote::Link& link);
  /// `own` is the method as it works on this process's own sessions.
  Task<Json> list(Method own, const JsonReader& params, std::stop_token stop);

 private:
  Task<Json> describeOwn() const;

  session::Sessions& sessions_;
  remote::Directory& directory_;
  bool allAnswered_ = true;
};

}  // namespace lockstep::api
