#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "sandbox/process.hpp"
#include "server/model/proxy_service.hpp"

/// A Lockstep on another machine, started behind a command such as `ssh HOST`. The user's machine
/// is "home", and it does not trust the far one.
namespace lockstep::far {

/// What home provides to far servers: its settings without their secrets, and model requests. Any
/// number of connections may share one.
class Home {
 public:
  static constexpr size_t maxModelRequestBytes = size_t{64} << 20;

  /// The references must outlive this. No program is run from an `untrusted` folder.
  Home(const config::Paths& paths, const config::Settings& settings,
       sandbox::UntrustedFolders untrusted);

  const config::Paths& paths() const { return paths_; }
  const sandbox::UntrustedFolders& untrusted() const { return untrusted_; }
  /// This process's, without the providers' keys.
  sandbox::Environment environment() const;
  /// What a far server is given, as `config::Lent` reads it.
  Json lent();
  /// Answers one model request, if it is for a provider in use.
  Task<> serveModelRequest(Fd connection, std::stop_token stop);
  std::string redacted(std::string text) const;

  /// Await it before destroying this, once the connections have closed.
  Task<> close() { return models_.close(); }

 private:
  const config::Paths& paths_;
  const config::Settings& settings_;
  sandbox::UntrustedFolders untrusted_;
  model::ProxyService models_;
};

}  // namespace lockstep::far
