#pragma once

#include <stop_token>
#include <string>

#include "base/async/stream.hpp"
#include "server/model/proxy_service.hpp"

namespace lockstep::model {

/// `lockstep proxy`: a `ProxyService` on a socket in the state folder.
class KeyProxy {
 public:
  /// Listens at `keyProxySocket`. Throws `exists` if another proxy does. The references must
  /// outlive this.
  KeyProxy(const config::Settings& settings, const config::Paths& paths,
           const std::vector<Path>& untrusted);
  KeyProxy(const KeyProxy&) = delete;
  KeyProxy& operator=(const KeyProxy&) = delete;
  ~KeyProxy();

  /// Returns once stopped.
  Task<> serve(std::stop_token stop);

 private:
  Task<> acceptClients(std::stop_token stop);

  Path socket_;
  Fd lock_;
  async::Stream listener_;
  ProxyService service_;
  async::TaskGroup clients_;
};

}  // namespace lockstep::model
