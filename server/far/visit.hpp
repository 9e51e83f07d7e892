#pragma once

#include <string>

#include "base/files.hpp"
#include "server/far/link.hpp"

namespace lockstep::far {

/// The far end of a connection. While its link is being served, this process and the Locksteps that
/// it starts load home's settings, and send their model requests home.
class Visit {
 public:
  /// Make it before there is a second thread, since it sets a variable. It first ends an earlier
  /// visit of the same name, and waits for that. The settings come before the first message.
  Visit(const Path& state, const std::string& name, Fd input, Fd output);
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit();

  Link& link() { return link_; }

 private:
  Task<> acceptModelRequests(std::stop_token stop);

  Path folder_;
  Fd lock_;
  async::Stream listener_;
  Link link_;
};

}  // namespace lockstep::far
