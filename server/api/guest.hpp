#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "server/api/host.hpp"
#include "server/remote/link.hpp"
#include "server/session/sessions.hpp"

namespace lockstep::api {

/// A session that a guest's call has made. The holder closes it, and the guest opens it.
std::optional<std::string> forkMadeBy(std::string_view method, const Json& result);

/// Another process, as the holder of sessions sees it. On one connection it attaches to one
/// session: see `Attachment`. It never holds up a turn.
class Guest {
 public:
  /// `methods` work on this process's own sessions. `feeds` runs the reading of logs.
  Guest(remote::Link& link, session::Sessions& sessions,
        const std::map<std::string, Method>& methods, async::TaskGroup& feeds);
  Guest(const Guest&) = delete;
  Guest& operator=(const Guest&) = delete;
  ~Guest();

  /// Empty unless it is attached.
  const std::string& sessionId() const { return sessionId_; }
  /// Tells it not to take the session over.
  void noteDeletion() { link_.peer().notify("window/deleted", nullptr); }

 private:
  class Relay;
  class EndWatch;

  Task<Json> attach(const JsonReader& params);
  Task<Json> call(const JsonReader& params, std::stop_token stop);
  void follow(const JsonReader& params);
  std::shared_ptr<session::Session> heldSession() const;

  remote::Link& link_;
  session::Sessions& sessions_;
  const std::map<std::string, Method>& methods_;
  async::TaskGroup& feeds_;
  std::string sessionId_;
  std::weak_ptr<session::Session> session_;
  std::shared_ptr<EndWatch> endWatch_;
  std::map<int64_t, std::shared_ptr<Relay>> relays_;
};

}  // namespace lockstep::api
