#include "server/api/session_states.hpp"

#include <fcntl.h>
#include <sys/file.h>

namespace lockstep::api {
namespace {

constexpr std::chrono::milliseconds listingPatience{2000};
/// A suspended window should not slow every list as much as the first.
constexpr std::chrono::milliseconds repeatedListingPatience{250};

/// By a shared lock, which `journal::lockLog` waits out.
bool isLogLocked(const Path& folder) {
  const Fd log(::open((folder / journal::logFileName).c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
  if (!log) return false;
  if (::flock(log.get(), LOCK_SH | LOCK_NB) != 0) return errno == EWOULDBLOCK;
  ::flock(log.get(), LOCK_UN);
  return false;
}

}  // namespace

void SessionStates::answerOn(remote::Link& link) {
  link.answer("window/sessions",
              [this](const JsonReader&, const std::stop_token&) { return describeOwn(); });
}

Task<Json> SessionStates::describeOwn() const {
  Json states = Json::object();
  for (const std::string& id : sessions_.openIds()) states.set(id, sessions_.find(id)->state());
  co_return states;
}

Task<Json> SessionStates::list(Method own, const JsonReader& params, std::stop_token stop) {
  Json states;
  const remote::Directory::Taker take = [&](const auto& /*link*/, const Json& answer) {
    for (const auto& [sessionId, state] : answer.members()) states.set(sessionId, state);
    return false;
  };
  const auto patience = allAnswered_ ? listingPatience : repeatedListingPatience;
  const bool allAnswered =
      co_await directory_.askAll("window/sessions", Json(), patience, take, stop);
  allAnswered_ = allAnswered;
  Json result = co_await own(params, stop);
  for (Json& item : result.edit("sessions").editItems()) {
    const std::string sessionId = item["sessionId"].text();
    if (sessions_.isOpen(sessionId)) continue;
    const Json* state = states.find(sessionId);
    const bool isSilent = state == nullptr && !allAnswered &&
                          isLogLocked(sessions_.project().paths().sessions() / sessionId);
    if (state != nullptr) item.set("state", *state);
    if (isSilent) item.set("state", "unknown");
    // A draft's own process is no other window.
    if (!item.contains("draft") && (state != nullptr || isSilent || isAttached(sessionId)))
      item.set("held", true);
  }
  co_return result;
}

}  // namespace lockstep::api
