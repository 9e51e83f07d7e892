#include "server/model/clouds.hpp"

#include <fmt/format.h>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "base/url.hpp"
#include "server/model/route.hpp"

namespace lockstep::model {
namespace {

bool includes(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

std::string settingOrVariable(const std::optional<std::string>& setting,
                              std::initializer_list<const char*> variables) {
  if (setting) return *setting;
  for (const char* variable : variables) {
    if (const std::optional<std::string> value = environmentVariable(variable)) return *value;
  }
  return {};
}

/// It becomes part of a URL, and must not be able to change the host.
void requireUrlWord(const std::string& word, std::string_view more, const std::string& advice) {
  const std::string allowed = "abcdefghijklmnopqrstuvwxyz0123456789-" + std::string(more);
  if (word.empty() || word.find_first_not_of(allowed) != std::string::npos)
    throw Failure(Fault::invalidArguments, advice);
}

void locateInAzure(Provider& provider, std::string_view model) {
  std::string& url = provider.baseUrl;
  if (url.empty()) {
    url = environmentVariable("AZURE_OPENAI_ENDPOINT").value_or("");
    removePastedRoute(provider);
  }
  if (url.empty()) {
    throw Failure(Fault::invalidArguments,
                  "Set `providers.azure.baseUrl` or AZURE_OPENAI_ENDPOINT to your resource's "
                  "endpoint, which is at RESOURCE.openai.azure.com.");
  }
  const std::string path(Url::parse(url).rest);
  if (!provider.settings.api) {
    if (includes(path, "/deployments/")) provider.api = Api::chat;
    if (includes(path, "/anthropic") || (path.empty() && model.starts_with("claude")))
      provider.api = Api::anthropic;
  }
  if (path.empty()) url += provider.api == Api::anthropic ? "/anthropic/v1" : "/openai/v1";
  if (path == "/openai" || path == "/anthropic") url += "/v1";
}

void locateInBedrock(Provider& provider, std::string_view model) {
  std::string& url = provider.baseUrl;
  // A model's id is MAKER.NAME, and each of two makers has its own path.
  const bool otherMaker = includes(model, ".") && !includes(model, "anthropic.") &&
                          !includes(model, "openai.") && !model.starts_with("arn:");
  if (!provider.settings.api) {
    if (includes(url, "/openai") || (otherMaker && !includes(url, "/anthropic"))) {
      provider.api = Api::chat;
    } else if (includes(model, "openai.")) {
      provider.api = Api::responses;
    }
  }
  if (url.empty()) {
    const std::string region = awsRegionOf(provider);
    requireUrlWord(region, "",
                   "Set `providers.bedrock.region` or AWS_REGION to a region, such as us-east-1.");
    url = fmt::format("https://bedrock-mantle.{}.api.aws", region);
  }
  if (!Url::parse(url).rest.empty()) return;
  if (provider.api == Api::anthropic) {
    url += "/anthropic/v1";
  } else {
    url += otherMaker ? "/v1" : "/openai/v1";
  }
}

void locateInVertex(Provider& provider, std::string_view model) {
  const config::ProviderSettings& own = provider.settings;
  std::string& url = provider.baseUrl;
  // Its OpenAI endpoint names a model as "publisher/model".
  if (!own.api &&
      (includes(model, "/") || model.starts_with("gemini") || includes(url, "/endpoints/")))
    provider.api = Api::chat;
  if (provider.api != Api::anthropic)
    provider.dialect = includes(model, "gemini") ? Dialect::gemini : Dialect::common;
  const std::string project =
      settingOrVariable(own.project, {"ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT"});
  if (url.empty() || (!includes(url, "/projects/") && !project.empty())) {
    requireUrlWord(project, ".:",
                   "Set `providers.vertex.project` or GOOGLE_CLOUD_PROJECT to your project's id.");
    std::string region =
        settingOrVariable(own.region, {"CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION"});
    if (region.empty()) region = "global";
    requireUrlWord(region, "", "Set `providers.vertex.region` to a region, such as us-east5.");
    std::string host = region == "global" ? "aiplatform" : region + "-aiplatform";
    if (region == "us" || region == "eu") host = fmt::format("aiplatform.{}.rep", region);
    if (url.empty()) url = fmt::format("https://{}.googleapis.com/v1", host);
    url += fmt::format("/projects/{}/locations/{}", project, region);
  }
  if (provider.api != Api::anthropic && includes(url, "/projects/") &&
      !includes(url, "/endpoints/"))
    url += "/endpoints/openapi";
}

}  // namespace

std::string locateInCloud(Provider& provider, std::string_view model) {
  std::string_view ownHosts = "*.azure.com";
  if (provider.preset == "azure") {
    locateInAzure(provider, model);
  } else if (provider.preset == "bedrock") {
    ownHosts = "bedrock-mantle.*.api.aws";
    locateInBedrock(provider, model);
  } else {
    ownHosts = "*aiplatform*.googleapis.com";
    locateInVertex(provider, model);
  }
  const Url url = Url::parse(provider.baseUrl);
  const bool own = url.scheme == "https" && !url.userInfo && !includes(url.hostAndPort, "\\") &&
                   matchesWildcard(ownHosts, url.hostAndPort);
  return own ? provider.baseUrl : std::string(ownHosts);
}

std::string awsRegionOf(const Provider& provider) {
  const std::string_view host = Url::parse(provider.baseUrl).hostAndPort;
  if (!provider.settings.region && (matchesWildcard("bedrock*.*.api.aws", host) ||
                                    matchesWildcard("bedrock*.*.amazonaws.com", host))) {
    return std::string(split(host, '.')[1]);
  }
  return settingOrVariable(provider.settings.region, {"AWS_REGION", "AWS_DEFAULT_REGION"});
}

}  // namespace lockstep::model
