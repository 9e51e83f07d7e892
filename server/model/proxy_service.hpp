#pragma once

#include <stop_token>
#include <string>

#include "base/async/stream.hpp"
#include "server/model/gateway.hpp"
#include "server/model/proxy_request.hpp"

namespace lockstep::model {

/// Adds the keys to the model requests of other processes, so that those never hold one. It takes
/// keys out of all that it carries, both ways.
class ProxyService {
 public:
  struct Options {
    Gateway::Way way = Gateway::Way::direct;
    /// What its errors say that they are from.
    std::string speaker;
    size_t maxBodyBytes = ProxyRequest::maxBodyBytes;
    /// Refuses the presets that the user has not set up, some of which are ports of this machine.
    bool onlyProvidersInUse = false;
  };

  /// The references must outlive this.
  ProxyService(Options options, const config::Settings& settings, const config::Paths& paths,
               sandbox::UntrustedFolders untrusted);

  /// Answers the connection's one request.
  Task<> serveClient(Fd connection, std::stop_token stop);
  void providersChanged(Gateway::Way way) { gateway_.providersChanged(way); }
  const secrets::Redactor& redactor() const { return redactor_; }
  Task<> close() { return gateway_.close(); }

 private:
  Task<> answer(async::Stream& client, ProxyRequest request, std::stop_token stop);
  Task<> requireInUse(const std::string& provider, std::stop_token stop);
  Task<> relay(async::Stream& client, http::Response response, std::stop_token stop);
  std::string errorResponse(int status, std::string_view message, bool mayPass = false) const;

  Options options_;
  const config::Settings* settings_;
  secrets::Redactor redactor_;
  Gateway gateway_;
};

}  // namespace lockstep::model
