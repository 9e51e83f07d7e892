#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "server/config/settings.hpp"
#include "server/model/facts.hpp"

namespace lockstep::model {

enum class Api { chat, responses, anthropic };

/// As the `api` setting spells it.
std::string_view apiName(Api api);

/// Where a server departs from the common form of its API.
enum class Dialect {
  common,
  openai,
  openrouter,
  gemini,
  deepseek,
  mistral,
  /// llama.cpp and vLLM, where the model's chat template decides whether it thinks.
  chatTemplate,
  /// Claude on Vertex AI, which names the model in the URL.
  vertex,
};

enum class Hosting {
  /// A service with one address for everyone, or one that has no preset.
  service,
  /// Azure, Bedrock or Vertex AI, where the address depends on the account.
  cloud,
  /// A server that the user runs.
  own,
};

/// How a key joins a request.
enum class Auth { bearer, apiKeyHeader, sigv4 };

/// What the settings say of a provider, with its preset filling in the rest.
struct Provider {
  std::string name;
  /// The preset at the same host, or else the one of the same name. Empty if there is neither.
  std::string preset;
  Api api = Api::chat;
  Dialect dialect = Dialect::common;
  Hosting hosting = Hosting::service;
  Auth auth = Auth::bearer;
  /// With no slash at the end.
  std::string baseUrl;
  /// The AWS region that `sigv4` signs for.
  std::string region;
  /// The variable that `apiKeyEnv` names, or else the preset's.
  std::string keyVariable;
  bool needsKey = false;
  /// For a model that nothing is known of.
  int64_t assumedWindow = 128'000;
  config::ProviderSettings settings;

  /// Whether `/models` is there to be asked.
  bool listsModels() const { return preset != "bedrock" && preset != "vertex"; }
};

/// Those of the settings and the presets, sorted.
std::vector<std::string> providerNames(const config::Settings& settings);
/// Whether it is a preset that cannot be used until the settings or the environment say where.
bool isCloudPreset(const std::string& name);

/// Throws `invalidArguments` if there is no such provider, or its settings lack something, and
/// `denied` if the team policy forbids it. A cloud's API and address depend on the model.
Provider findProvider(const config::Settings& settings, const std::string& name,
                      std::string_view model = {});

/// A model of a provider.
struct Target {
  Provider provider;
  /// The provider's own name for it.
  std::string model;
  /// What the settings say of it.
  Facts configured;
  /// Those, and all else that is known.
  Facts facts;

  /// Throws `invalidArguments` unless the name is "provider/model".
  static Target find(const config::Settings& settings, const std::string& name);

  std::string name() const { return provider.name + "/" + model; }
  int64_t contextWindow() const;
  /// The most that a reply is allowed. Unless the settings give it, it leaves most of the window
  /// for the request.
  int64_t replyTokens() const;
  /// `replyTokens` if the model is known to take it, for an API that can do without a limit.
  std::optional<int64_t> outputLimit() const;
};

}  // namespace lockstep::model
