#pragma once

#include <chrono>
#include <map>
#include <stop_token>
#include <string>
#include <vector>

#include "server/model/gateway.hpp"
#include "server/model/published_facts.hpp"

namespace lockstep::model {

/// Asks providers about their models, and remembers the answers for a while.
class Discovery {
 public:
  /// The references must outlive this.
  Discovery(Gateway& gateway, const secrets::Redactor& redactor)
      : gateway_(&gateway), redactor_(&redactor) {}

  /// Throws a `Failure` for the user to read.
  Task<std::vector<ListedModel>> list(const Provider& provider, std::stop_token stop);

  enum class Loading {
    /// Ollama knows a model's window only once it has loaded it, as a request would have it do.
    allowed,
    avoided,
  };
  /// Asks about the model, if its provider has facts to give and has not been asked lately. If it
  /// cannot be asked, the request that follows will say why.
  Task<> learn(const Target& target, Loading loading, std::stop_token stop);
  /// The same, for a provider whose list is at hand.
  Task<> learnFrom(const std::vector<ListedModel>& listed, const Target& target, Loading loading,
                   std::stop_token stop);

  Facts factsOf(const Target& target) const;
  void forget() { learned_.clear(); }

 private:
  struct Learned {
    Facts facts;
    std::chrono::steady_clock::time_point expires;
  };

  /// Null if the server does not answer this.
  Task<Json> ask(const Target& target, Route route, std::stop_token stop);
  Task<Facts> askOllama(const Target& target, Loading loading, std::stop_token stop);

  Gateway* gateway_;
  const secrets::Redactor* redactor_;
  std::map<std::string, Learned> learned_;
};

}  // namespace lockstep::model
