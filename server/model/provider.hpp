#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "server/config/settings.hpp"

namespace lockstep::model {

enum class Api { chat, responses, anthropic };

/// As the `api` setting spells it.
std::string_view apiName(Api api);

/// Where a server that speaks Chat Completions departs from the common form.
enum class Dialect { common, openai, openrouter, gemini, deepseek, mistral };

/// What the settings say of a provider, with its preset filling in the rest.
struct Provider {
  std::string name;
  Api api = Api::chat;
  Dialect dialect = Dialect::common;
  /// With no slash at the end.
  std::string baseUrl;
  /// The variable that `apiKeyEnv` names, or else the preset's.
  std::string keyVariable;
  int64_t contextWindow = 0;
  int64_t maxOutputTokens = 0;
  config::ProviderSettings settings;
};

/// Those of the settings and the presets, sorted.
std::vector<std::string> providerNames(const config::Settings& settings);

/// Throws `invalidArguments` if there is no such provider, or its settings lack something, and
/// `denied` if the team policy forbids it.
Provider findProvider(const config::Settings& settings, const std::string& name);

/// A model of a provider.
struct Target {
  Provider provider;
  /// The provider's own name for it.
  std::string model;

  /// Throws `invalidArguments` unless the name is "provider/model".
  static Target find(const config::Settings& settings, const std::string& name);

  std::string name() const { return provider.name + "/" + model; }
};

}  // namespace lockstep::model
