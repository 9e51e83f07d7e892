#include "server/api/parent_holds.hpp"

#include <utility>

namespace lockstep::api {

void ParentHolds::add(const std::string& sessionId, bool isOpen) {
  ++holds_.try_emplace(sessionId, Hold{0, isOpen, isOpen}).first->second.count;
}

bool ParentHolds::release(const std::string& sessionId) {
  Hold& hold = holds_.at(sessionId);
  if (--hold.count > 0) return false;
  const bool wanted = hold.wanted;
  holds_.erase(sessionId);
  return !wanted;
}

bool ParentHolds::hides(const std::string& sessionId) const {
  const auto hold = holds_.find(sessionId);
  return hold != holds_.end() && !hold->second.followed;
}

bool ParentHolds::noteOpened(const std::string& sessionId) {
  const auto hold = holds_.find(sessionId);
  if (hold == holds_.end()) return false;
  hold->second.wanted = true;
  return !std::exchange(hold->second.followed, true);
}

bool ParentHolds::noteClosed(const std::string& sessionId) {
  const auto hold = holds_.find(sessionId);
  if (hold == holds_.end()) return false;
  hold->second.wanted = false;
  return true;
}

}  // namespace lockstep::api
