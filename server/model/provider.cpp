#include "server/model/provider.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "base/url.hpp"
#include "server/config/team.hpp"
#include "server/events/codec.hpp"
#include "server/model/clouds.hpp"
#include "server/model/models.hpp"
#include "server/model/route.hpp"

namespace lockstep::model {
namespace {

struct Preset {
  std::string_view name;
  Api api = Api::chat;
  Dialect dialect = Dialect::common;
  std::string_view baseUrl;
  std::string_view keyVariable;
  /// What the provider's current models have at least. Too high a guess costs one refused request,
  /// and too low a one costs early compaction.
  int64_t contextWindow = 128'000;
  Hosting hosting = Hosting::service;
};

constexpr std::array<Preset, 15> presets{{
    {"anthropic", Api::anthropic, Dialect::common, "https://api.anthropic.com/v1",
     "ANTHROPIC_API_KEY", 200'000},
    {"openai", Api::responses, Dialect::openai, "https://api.openai.com/v1", "OPENAI_API_KEY",
     272'000},
    {"openrouter", Api::chat, Dialect::openrouter, "https://openrouter.ai/api/v1",
     "OPENROUTER_API_KEY", 200'000},
    {"gemini", Api::chat, Dialect::gemini,
     "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY", 1'000'000},
    {"deepseek", Api::chat, Dialect::deepseek, "https://api.deepseek.com", "DEEPSEEK_API_KEY"},
    {"groq", Api::chat, Dialect::common, "https://api.groq.com/openai/v1", "GROQ_API_KEY"},
    {"mistral", Api::chat, Dialect::mistral, "https://api.mistral.ai/v1", "MISTRAL_API_KEY"},
    {"xai", Api::chat, Dialect::common, "https://api.x.ai/v1", "XAI_API_KEY", 256'000},
    {"azure", Api::responses, Dialect::openai, "", "AZURE_OPENAI_API_KEY", 272'000, Hosting::cloud},
    {"bedrock", Api::anthropic, Dialect::common, "", "AWS_BEARER_TOKEN_BEDROCK", 200'000,
     Hosting::cloud},
    {"vertex", Api::anthropic, Dialect::vertex, "", "", 200'000, Hosting::cloud},
    {"ollama", Api::chat, Dialect::common, "http://localhost:11434/v1", "", 32'768, Hosting::own},
    {"llamacpp", Api::chat, Dialect::chatTemplate, "http://localhost:8080/v1", "", 32'768,
     Hosting::own},
    {"lmstudio", Api::chat, Dialect::common, "http://localhost:1234/v1", "", 32'768, Hosting::own},
    {"vllm", Api::chat, Dialect::chatTemplate, "http://localhost:8000/v1", "", 32'768,
     Hosting::own},
}};

Preset presetNamed(std::string_view name) {
  for (const Preset& preset : presets) {
    if (preset.name == name) return preset;
  }
  return {};
}

/// A known host keeps its ways under any name that the user gives it.
std::optional<Preset> presetAt(std::string_view url) {
  for (const Preset& preset : presets) {
    if (preset.hosting == Hosting::service &&
        Url::parse(preset.baseUrl).hostAndPort == Url::parse(url).hostAndPort) {
      return preset;
    }
  }
  return std::nullopt;
}

Auth authOf(const Provider& provider) {
  const std::optional<std::string>& chosen = provider.settings.auth;
  if (chosen == "sigv4") return Auth::sigv4;
  const bool likeAnthropic =
      provider.api == Api::anthropic && provider.preset != "bedrock" && provider.preset != "vertex";
  return (chosen ? chosen == "x-api-key" : likeAnthropic) ? Auth::apiKeyHeader : Auth::bearer;
}

Api apiNamed(const std::string& name, const std::string& provider) {
  for (const Api api : {Api::chat, Api::responses, Api::anthropic}) {
    if (apiName(api) == name) return api;
  }
  throw Failure(
      Fault::invalidArguments,
      fmt::format("`providers.{}.api` must be openai-chat, openai-responses or anthropic.",
                  provider));
}

[[noreturn]] void rejectProviderName(const config::Settings& settings, const std::string& name) {
  const std::vector<std::string> known = providerNames(settings);
  const std::optional<std::string> nearest = nearestWord(name, known);
  throw Failure(
      Fault::invalidArguments,
      fmt::format("There is no provider \"{}\".{} Use one of {}, or add it to `providers` "
                  "in the settings with its `api` and `baseUrl`.",
                  name, nearest ? fmt::format(" Did you mean \"{}\"?", *nearest) : "",
                  join(known, ", ")));
}

}  // namespace

std::string_view apiName(Api api) {
  switch (api) {
    case Api::responses: return "openai-responses";
    case Api::anthropic: return "anthropic";
    case Api::chat: break;
  }
  return "openai-chat";
}

std::vector<std::string> providerNames(const config::Settings& settings) {
  std::set<std::string> names;
  for (const Preset& preset : presets) names.emplace(preset.name);
  for (const auto& entry : settings.providers) names.insert(entry.first);
  return {names.begin(), names.end()};
}

std::vector<std::string> keyVariables(const config::Settings& settings) {
  std::set<std::string> names;
  for (const Preset& preset : presets) names.emplace(preset.keyVariable);
  for (const auto& entry : settings.providers) names.insert(entry.second.apiKeyEnv.value_or(""));
  names.erase("");
  return {names.begin(), names.end()};
}

bool isCloudPreset(const std::string& name) { return presetNamed(name).hosting == Hosting::cloud; }

Provider findProvider(const config::Settings& settings, const std::string& name,
                      std::string_view model) {
  const Preset preset = presetNamed(name);
  const auto written = settings.providers.find(name);
  if (written == settings.providers.end() && preset.name.empty())
    rejectProviderName(settings, name);

  Provider provider{.name = name,
                    .preset = std::string(preset.name),
                    .api = preset.api,
                    .dialect = preset.dialect,
                    .hosting = preset.hosting,
                    .assumedWindow = preset.contextWindow};
  if (written != settings.providers.end()) provider.settings = written->second;
  const config::ProviderSettings& own = provider.settings;
  if (own.api) provider.api = apiNamed(*own.api, name);
  provider.baseUrl = own.baseUrl.value_or(std::string(preset.baseUrl));
  removePastedRoute(provider);
  const std::string presetUrl = preset.hosting == Hosting::cloud ? locateInCloud(provider, model)
                                                                 : std::string(preset.baseUrl);
  if (!Url::parse(provider.baseUrl).isHttp()) {
    throw Failure(Fault::invalidArguments,
                  fmt::format("Set `providers.{}.baseUrl` to a URL that starts with http:// or "
                              "https://, such as \"http://127.0.0.1:11434/v1\".",
                              name));
  }
  config::requireProvider(settings.team, name, provider.baseUrl, presetUrl);
  // Local servers print their address, and some SDKs take one, without the API's path.
  const bool lacksPath = Url::parse(provider.baseUrl).rest.empty();
  if (const std::optional<Preset> known = presetAt(provider.baseUrl)) {
    provider.preset = known->name;
    provider.dialect = known->dialect;
    if (lacksPath) provider.baseUrl += Url::parse(known->baseUrl).rest;
  } else if (lacksPath && preset.hosting == Hosting::own) {
    provider.baseUrl += "/v1";
  }
  provider.auth = authOf(provider);
  provider.region = awsRegionOf(provider);
  provider.keyVariable = own.apiKeyEnv.value_or(std::string(preset.keyVariable));
  // A gateway that only bears a cloud's name may take no key.
  provider.needsKey = preset.hosting == Hosting::cloud && !own.apiKeyEnv
                          ? presetUrl == provider.baseUrl
                          : !provider.keyVariable.empty();
  provider.needsKey = provider.needsKey || provider.auth == Auth::sigv4;
  return provider;
}

Target Target::find(const config::Settings& settings, const std::string& name) {
  const size_t slash = name.find('/');
  if (slash == std::string::npos || slash == 0 || slash + 1 == name.size()) {
    throw Failure(Fault::invalidArguments,
                  fmt::format("A model is named PROVIDER/MODEL, as in \"ollama/qwen3\", but this "
                              "one is \"{}\". The providers are {}.",
                              name, join(providerNames(settings), ", ")));
  }
  const std::string model = name.substr(slash + 1);
  Target target{findProvider(settings, name.substr(0, slash), model), model,
                events::decode<Facts>(settings.values["models"][name])};
  const config::ProviderSettings& own = target.provider.settings;
  target.configured.fillFrom({own.contextWindow, own.maxOutputTokens});
  target.facts = target.configured;
  return target;
}

int64_t Target::contextWindow() const {
  return std::max<int64_t>(facts.contextWindow.value_or(provider.assumedWindow), 1);
}

int64_t Target::replyTokens() const {
  if (configured.maxOutputTokens) return *configured.maxOutputTokens;
  const int64_t most = std::clamp<int64_t>(facts.maxOutputTokens.value_or(32'000), 1, 64'000);
  return std::clamp<int64_t>(contextWindow() / 6, 1, most);
}

std::optional<int64_t> Target::outputLimit() const {
  return facts.maxOutputTokens ? std::optional(replyTokens()) : std::nullopt;
}

}  // namespace lockstep::model
