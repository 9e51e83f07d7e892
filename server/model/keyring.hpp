#pragma once

#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/async/sync.hpp"
#include "sandbox/untrusted_folders.hpp"
#include "server/config/paths.hpp"
#include "server/model/provider.hpp"
#include "server/secrets/redactor.hpp"

namespace lockstep::model {

/// Finds providers' keys. The redactor learns each one before anything else does.
class Keyring {
 public:
  enum class Source { none, variable, command, login, header, awsVariables };

  struct Credential {
    /// Empty if the provider takes none. With an `accessKeyId`, the secret that signs requests.
    std::string key;
    std::string accessKeyId;
    std::string sessionToken;
  };

  /// `apiKeyCommand` finds no program in an `untrusted` folder, where a command could have put it.
  Keyring(const config::Paths& paths, secrets::Redactor& redactor,
          sandbox::UntrustedFolders untrusted);

  /// Tells the redactor the keys in variables and headers, which this process holds in any case.
  void learnAmbientKeys(const config::Settings& settings);
  void learnLogins() const;

  /// Where the key would come from. Runs nothing.
  Source sourceFor(const Provider& provider) const;
  /// Throws `invalidArguments`, saying how to set it, if the provider lacks a key that it needs.
  void require(const Provider& provider) const;
  /// A command's output is kept until `forget`.
  Task<Credential> keyFor(const Provider& provider, std::stop_token stop);
  /// Returns whether asking again might give another key.
  bool forget(const Provider& provider) { return printed_.erase(printedAs(provider)) > 0; }

  /// "the variable X" and the like.
  static std::string describe(Source source, const Provider& provider);
  /// A sentence on the ways to give the provider a key.
  static std::string advice(const Provider& provider);

 private:
  std::map<std::string, std::string> logins() const;
  /// Names its entry of `printed_`. A key must not follow a provider to a new address.
  static std::string printedAs(const Provider& provider);
  Task<Credential> runKeyCommand(const Provider& provider, std::stop_token stop);

  const config::Paths* paths_;
  secrets::Redactor* redactor_;
  sandbox::UntrustedFolders untrusted_;
  std::map<std::string, Credential> printed_;
  /// A password manager should ask the user once, however many sessions want the key.
  async::Mutex running_;
};

}  // namespace lockstep::model
