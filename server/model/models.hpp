#pragma once

#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/async/task.hpp"
#include "sandbox/untrusted_folders.hpp"
#include "server/config/check.hpp"
#include "server/config/paths.hpp"
#include "server/config/settings.hpp"
#include "server/model/types.hpp"
#include "server/secrets/redactor.hpp"

namespace lockstep::model {

/// Every model that the settings and presets can reach. Several requests may run at once.
class Models {
 public:
  /// Tells the redactor the keys in the environment and the stored logins; all else waits for the
  /// first request. The references must outlive this. `apiKeyCommand` finds no program in an
  /// `untrusted` folder: give the roots, and whatever else commands can write.
  Models(const config::Settings& settings, const config::Paths& paths, secrets::Redactor& redactor,
         sandbox::UntrustedFolders untrusted = {});
  Models(const Models&) = delete;
  Models& operator=(const Models&) = delete;
  ~Models();

  /// Forgets what it had learned from the providers of the former settings.
  void providersChanged();

  /// The named model, or the settings' if there is no name. If there is no model, no such provider
  /// or no key for it, throws `invalidArguments` saying how to set one. Contacts nobody.
  ModelInfo resolve(const std::optional<std::string>& name = std::nullopt) const;

  /// The same, once its provider has been asked for what only it knows, such as the window that a
  /// local server runs with.
  Task<ModelInfo> describe(std::optional<std::string> name, std::stop_token stop);

  /// Streams one reply, retrying the faults that may pass. Throws `ContextOverflow`, `Cancelled`,
  /// or a `Failure` for the user to read. The request and the observer must outlive the call.
  Task<Reply> complete(const Request& request, const Observer& observer, std::stop_token stop);

  /// Runs the model's `apiKeyCommand`, if it has one, so that its key is redacted from then on.
  Task<> fetchKey(std::optional<std::string> name, std::stop_token stop);

  struct Listing {
    /// "provider/model", sorted.
    std::vector<std::string> names;
    /// A sentence for each provider that could not be asked.
    std::vector<std::string> errors;
  };
  /// Asks, all at once, the providers that are in the settings, have a key, or serve `model`.
  Task<Listing> list(std::stop_token stop);

  struct Survey {
    std::vector<ModelInfo> models;
    std::vector<std::string> errors;
  };
  /// Like `list`, with the facts of each. If no provider is set up, it gives the whole catalogue.
  Task<Survey> survey(std::stop_token stop);
  /// Stores the facts that models.dev has now. Returns how many models that is.
  Task<size_t> refresh(std::stop_token stop);

  /// For `lockstep doctor`. Asks the provider of the settings' model for its list, which is free.
  Task<std::vector<config::Check>> check(std::stop_token stop = {});

  /// Closes the connections. Cancel the requests first.
  Task<> shutdown();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// The variables that may hold a provider's key, which no command may inherit.
std::vector<std::string> keyVariables(const config::Settings& settings);

}  // namespace lockstep::model
