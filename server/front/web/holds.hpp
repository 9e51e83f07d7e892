#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "base/async/sync.hpp"
#include "server/api/host.hpp"

namespace lockstep::web {

/// Which sessions the browser's tabs need open. A session that a tab has held is closed once no tab
/// holds it and nothing runs in it. A tab can vanish without a word, so its hold runs out.
class Holds {
 public:
  explicit Holds(api::Host& host) : host_(host) {}

  /// Replaces what the tab holds, and renews it. Requests can overtake each other, so one of a
  /// lower `order` than the tab's last is ignored. Throws `tooLarge` past the limits.
  void set(const std::string& tab, int64_t order, const std::vector<std::string>& sessionIds);
  /// Await it before destroying this.
  Task<> stop();

 private:
  struct Hold {
    std::set<std::string> sessionIds;
    std::chrono::steady_clock::time_point expiry;
    int64_t order = 0;
  };

  void forgetExpired();
  bool isNeeded(const std::string& sessionId) const;
  Task<> closeUnneeded();

  api::Host& host_;
  std::map<std::string, Hold> tabs_;
  /// Held at some time, and not closed since. `closeUnneeded` runs while there are any.
  std::set<std::string> watched_;
  bool closing_ = false;
  std::stop_source stopping_;
  async::TaskGroup tasks_;
};

}  // namespace lockstep::web
