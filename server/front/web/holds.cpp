#include "server/front/web/holds.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/failure.hpp"
#include "base/scope_exit.hpp"

namespace lockstep::web {
namespace {

constexpr std::chrono::seconds holdLifetime{30};
constexpr std::chrono::milliseconds closingInterval{250};
constexpr size_t mostTabs = 256;
constexpr size_t mostHeldByTab = 16;
constexpr size_t longestHeldName = 128;

}  // namespace

void Holds::set(const std::string& tab, int64_t order, const std::vector<std::string>& sessionIds) {
  forgetExpired();
  const auto last = tabs_.find(tab);
  const bool isNew = last == tabs_.end();
  if (!isNew && order < last->second.order) return;
  const auto isLong = [](const std::string& name) { return name.size() > longestHeldName; };
  if ((isNew && tabs_.size() >= mostTabs) || sessionIds.size() > mostHeldByTab || isLong(tab) ||
      std::ranges::any_of(sessionIds, isLong)) {
    throw Failure(Fault::tooLarge,
                  fmt::format("{} tabs may hold {} sessions each, by names of {} bytes. Close some "
                              "tabs.",
                              mostTabs, mostHeldByTab, longestHeldName));
  }
  tabs_[tab] = {{sessionIds.begin(), sessionIds.end()},
                std::chrono::steady_clock::now() + holdLifetime,
                order};
  watched_.insert(sessionIds.begin(), sessionIds.end());
  if (!closing_ && !stopping_.stop_requested()) {
    closing_ = true;
    tasks_.spawn(closeUnneeded());
  }
}

Task<> Holds::stop() {
  stopping_.request_stop();
  co_await tasks_.join();
}

void Holds::forgetExpired() {
  const auto now = std::chrono::steady_clock::now();
  std::erase_if(tabs_, [&](const auto& tab) { return tab.second.expiry < now; });
}

bool Holds::isNeeded(const std::string& sessionId) const {
  return host_.isBusy(sessionId) || host_.runsCommands(sessionId) ||
         std::ranges::any_of(
             tabs_, [&](const auto& tab) { return tab.second.sessionIds.contains(sessionId); });
}

Task<> Holds::closeUnneeded() {
  const ScopeExit done([this] { closing_ = false; });
  while (!watched_.empty() && !stopping_.stop_requested()) {
    try {
      co_await async::sleep(closingInterval, stopping_.get_token());
      forgetExpired();
      const std::set<std::string> candidates = watched_;
      for (const std::string& sessionId : candidates) {
        if (isNeeded(sessionId)) continue;
        watched_.erase(sessionId);
        // It may still be waiting for its holder, and would be left open once that answers.
        if (host_.isOpen(sessionId) || host_.isAttached(sessionId)) co_await host_.close(sessionId);
      }
    } catch (const Failure&) {
      continue;  // The server is stopping, or the session has been deleted.
    }
  }
}

}  // namespace lockstep::web
