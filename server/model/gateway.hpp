#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "server/http/client.hpp"
#include "server/model/keyring.hpp"
#include "server/model/route.hpp"

namespace lockstep::model {

/// Takes requests to providers, and is the one place where a key joins a request.
class Gateway {
 public:
  enum class Way {
    direct,
    /// Through `lockstep proxy`. No stored key is read, and no key command runs.
    keyProxy,
  };

  /// The references must outlive this.
  Gateway(Way way, const config::Settings& settings, const config::Paths& paths,
          secrets::Redactor& redactor, sandbox::UntrustedFolders untrusted);

  void providersChanged(Way way);

  /// Throws, saying how to set it, if the provider is known to lack its key.
  void requireKey(const Provider& provider) const;
  /// Runs the provider's key command if it has not run, so that the redactor knows the key.
  Task<> fetchKey(const Provider& provider, std::stop_token stop);
  /// Where the provider's key comes from, or nothing if it has none.
  std::optional<std::string> keyOrigin(const Provider& provider) const;
  /// The providers that are in the settings, have a key, or serve the settings' model.
  Task<std::vector<std::string>> providersInUse(std::stop_token stop);

  /// Only `complete` takes a body.
  Task<http::Response> send(const Provider& provider, Route route, const std::string& model,
                            const std::string& body, std::stop_token stop);
  void release(http::Response response) { client_.release(std::move(response)); }
  Task<> close() { return client_.close(); }

 private:
  /// Whether it has a key, and the team policy allows it.
  bool canUsePreset(const std::string& name) const;
  Task<http::Response> sendWithKey(const Provider& provider, Route route, const std::string& model,
                                   const std::string& body, std::stop_token stop);
  Task<http::Response> sendToProxy(http::Request request, std::stop_token stop);

  Way way_;
  const config::Settings* settings_;
  const config::Paths* paths_;
  const secrets::Redactor* redactor_;
  Keyring keyring_;
  http::Client client_;
};

/// Where `lockstep proxy` listens.
Path keyProxySocket(const config::Paths& paths);

}  // namespace lockstep::model
