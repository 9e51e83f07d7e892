#include "server/model/route.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "base/url.hpp"

namespace lockstep::model {
namespace {

std::string_view completionPath(Api api) {
  if (api == Api::anthropic) return "/messages";
  return api == Api::responses ? "/responses" : "/chat/completions";
}

std::string pathOf(const Provider& provider, Route route, const std::string& model) {
  switch (route) {
    case Route::list: return provider.api == Api::anthropic ? "/models?limit=1000" : "/models";
    case Route::llamaProperties: return "/props?model=" + urlSegment(model);
    case Route::ollamaRunning: return "/api/ps";
    case Route::ollamaDetails: return "/api/show";
    case Route::ollamaLoad: return "/api/generate";
    case Route::studioList: return "/api/v0/models";
    case Route::complete: break;
  }
  if (provider.dialect == Dialect::vertex)
    return fmt::format("/publishers/anthropic/models/{}:streamRawPredict", urlSegment(model));
  return std::string(completionPath(provider.api));
}

}  // namespace

std::string urlSegment(std::string_view text) {
  std::string encoded;
  for (const char symbol : text) {
    const auto byte = static_cast<unsigned char>(symbol);
    const bool plain =
        byte < 128 && (std::isalnum(byte) != 0 ||
                       std::string_view("-._@").find(symbol) != std::string_view::npos);
    encoded += plain ? std::string(1, symbol) : fmt::format("%{:02X}", byte);
  }
  return encoded;
}

void removePastedRoute(Provider& provider) {
  std::string& url = provider.baseUrl;
  while (url.ends_with('/')) url.pop_back();
  const std::string_view rest = Url::parse(url).rest;
  const std::string_view path = rest.substr(0, rest.find('?'));
  for (const Api api : {Api::chat, Api::responses, Api::anthropic}) {
    const std::string_view route = completionPath(api);
    if (!path.ends_with(route)) continue;
    url.erase(url.size() - rest.size() + path.size() - route.size(), route.size());
    if (!provider.settings.api) {
      provider.api = api;
      provider.settings.api = std::string(apiName(api));
    }
    return;
  }
}

std::string urlFor(const Provider& provider, Route route, const std::string& model) {
  // Some gateways want a query, such as an API version, on every URL.
  const size_t query = std::min(provider.baseUrl.find('?'), provider.baseUrl.size());
  std::string url = provider.baseUrl.substr(0, query);
  if (route > Route::list && url.ends_with("/v1")) url.resize(url.size() - 3);
  url += pathOf(provider, route, model);
  if (query == provider.baseUrl.size()) return url;
  url += url.find('?') == std::string::npos ? '?' : '&';
  return url + provider.baseUrl.substr(query + 1);
}

}  // namespace lockstep::model
