#pragma once

#include <stop_token>
#include <string>

#include "base/async/stream.hpp"
#include "server/model/gateway.hpp"
#include "server/model/proxy_request.hpp"

namespace lockstep::model {

/// Adds the keys to the model requests of other processes, so that those never hold one. It takes
/// keys out of all that it carries, both ways.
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
  Task<> serveClient(Fd connection, std::stop_token stop);
  Task<> answer(async::Stream& client, ProxyRequest request, std::stop_token stop);
  Task<> relay(async::Stream& client, http::Response response, std::stop_token stop);

  const config::Settings* settings_;
  Path socket_;
  Fd lock_;
  async::Stream listener_;
  secrets::Redactor redactor_;
  Gateway gateway_;
  async::TaskGroup clients_;
};

}  // namespace lockstep::model
