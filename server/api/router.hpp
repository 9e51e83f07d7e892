#pragma once

#include <map>
#include <set>
#include <string>

#include "server/api/session_states.hpp"

namespace lockstep::api {

class Windows;

/// Sends each request to where its session is held: to this process's own methods, or over an
/// `Attachment`.
class Router {
 public:
  /// `tasks` runs the requests that nobody waits for.
  Router(Windows& windows, session::Sessions& sessions, SessionStates& states,
         async::TaskGroup& tasks)
      : windows_(windows), sessions_(sessions), states_(states), tasks_(tasks) {}

  /// Adds `session/attach` to methods that work on this process's own sessions, and makes them work
  /// on attached ones too. Call it once, before any of the rest.
  void route(std::map<std::string, Method>& methods);
  /// Adds a method that only other windows call.
  void addOwn(std::string name, Method method) { own_[std::move(name)] = std::move(method); }
  /// The methods as they work on this process's own sessions.
  const std::map<std::string, Method>& own() const { return own_; }
  /// Calls one of those methods, wherever its session is.
  Task<Json> call(std::string method, Json params, std::stop_token stop);

  /// For an attached session, and a caller who cannot wait. The next prompt fails if this does.
  void configure(const std::string& sessionId, Json params);
  Task<> configured(std::string sessionId);
  void forgetRefusal(const std::string& sessionId) { refusedOptions_.erase(sessionId); }
  /// The same, for an answer. Another window's may have come first.
  void answer(std::string method, Json params);

 private:
  Task<Json> dispatch(const std::string& method, const JsonReader& params, std::stop_token stop);
  Task<Json> attach(const JsonReader& params, std::stop_token stop);
  Task<Json> detach(const JsonReader& params, std::stop_token stop);
  Task<Json> remove(const Method& own, const JsonReader& params, std::stop_token stop);
  Task<Json> readBlob(const JsonReader& params, std::stop_token stop);
  Task<Json> promptAgain(const JsonReader& params, std::stop_token stop);
  Task<> configureNow(std::string sessionId, Json params);
  Task<> answerNow(std::string method, Json params);

  Windows& windows_;
  session::Sessions& sessions_;
  SessionStates& states_;
  async::TaskGroup& tasks_;
  std::map<std::string, Method> own_;
  std::multiset<std::string> configuring_;
  async::Condition configured_;
  std::map<std::string, Failure> refusedOptions_;
};

}  // namespace lockstep::api
