#include "server/model/gateway.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "base/url.hpp"
#include "server/config/lent.hpp"
#include "server/model/proxy_request.hpp"

namespace lockstep::model {
namespace {

std::vector<http::Header> headersFor(const Provider& provider, Route route, bool hasBody,
                                     const Keyring::Credential& credential) {
  std::vector<http::Header> headers;
  if (hasBody) headers.push_back({"content-type", "application/json"});
  if (route == Route::complete) headers.push_back({"accept", "text/event-stream"});
  if (provider.api == Api::anthropic && provider.dialect != Dialect::vertex)
    headers.push_back({"anthropic-version", "2023-06-01"});
  if (!credential.sessionToken.empty())
    headers.push_back({"x-amz-security-token", credential.sessionToken});
  if (!credential.key.empty() && credential.accessKeyId.empty()) {
    headers.push_back(provider.auth == Auth::apiKeyHeader
                          ? http::Header{"x-api-key", credential.key}
                          : http::Header{"authorization", "Bearer " + credential.key});
  }
  for (const auto& own : provider.settings.headers) {
    std::erase_if(headers,
                  [&](const auto& header) { return header.name == asciiLower(own.first); });
    headers.push_back({own.first, own.second});
  }
  return headers;
}

http::AwsSigner signerFor(const Provider& provider, const Keyring::Credential& credential) {
  const std::string& region = provider.region;
  if (region.empty() || urlSegment(region) != region) {
    throw Failure(Fault::invalidArguments,
                  fmt::format("Set `providers.{}.region` or AWS_REGION to the region to sign for, "
                              "such as us-east-1.",
                              provider.name));
  }
  const bool runtime = Url::parse(provider.baseUrl).hostAndPort.starts_with("bedrock-runtime");
  return {region, runtime ? "bedrock" : "bedrock-mantle", credential.accessKeyId, credential.key};
}

http::Request requestFor(const Provider& provider, Route route, const std::string& body) {
  return {.method = route == Route::complete ? "POST" : "GET",
          .body = body,
          .stallTimeout = provider.settings.stallTimeout};
}

}  // namespace

Path keyProxySocket(const config::Paths& paths) {
  const std::optional<Path> lent = config::Lent::folder();
  return lent ? *lent / config::Lent::socketName : paths.state / "proxy.sock";
}

Gateway::Gateway(Way way, const config::Settings& settings, const config::Paths& paths,
                 secrets::Redactor& redactor, sandbox::UntrustedFolders untrusted)
    : way_(way),
      settings_(&settings),
      paths_(&paths),
      redactor_(&redactor),
      keyring_(paths, redactor, std::move(untrusted)) {
  providersChanged(way);
}

void Gateway::providersChanged(Way way) {
  way_ = way;
  keyring_.learnAmbientKeys(*settings_);
  if (way == Way::direct) keyring_.learnLogins();
}

void Gateway::requireKey(const Provider& provider) const {
  if (way_ != Way::direct) return;
  // Another provider's key may have been stored since.
  keyring_.learnLogins();
  keyring_.require(provider);
}

Task<> Gateway::fetchKey(const Provider& provider, std::stop_token stop) {
  if (way_ == Way::direct && provider.settings.apiKeyCommand) {
    co_await keyring_.keyFor(provider, std::move(stop));
  }
}

std::optional<std::string> Gateway::keyOrigin(const Provider& provider) const {
  if (way_ == Way::keyProxy)
    return config::Lent::folder() ? "your own machine" : "`lockstep proxy`";
  const Keyring::Source source = keyring_.sourceFor(provider);
  if (source == Keyring::Source::none) return std::nullopt;
  return Keyring::describe(source, provider);
}

bool Gateway::canUsePreset(const std::string& name) const {
  // A cloud's credentials are often there for other work.
  if (isCloudPreset(name)) return false;
  try {
    return keyOrigin(findProvider(*settings_, name)).has_value();
  } catch (const Failure& failure) {
    if (failure.fault() != Fault::denied) throw;
    return false;
  }
}

Task<std::vector<std::string>> Gateway::providersInUse(std::stop_token stop) {
  std::vector<std::string> names;
  if (way_ == Way::keyProxy) {
    constexpr size_t longestList = size_t{1} << 20;
    const http::Request request{.url = "/providers"};
    http::Response response = co_await sendToProxy(request, stop);
    const std::string body = co_await response.readAll(longestList, stop);
    const Json answer = Json::parse(body);
    for (const Json& name : answer["providers"].items()) names.push_back(name.text());
    co_return names;
  }
  for (const std::string& name : providerNames(*settings_)) {
    if (settings_->providers.contains(name) ||
        settings_->model.value_or("").starts_with(name + "/") || canUsePreset(name)) {
      names.push_back(name);
    }
  }
  co_return names;
}

Task<http::Response> Gateway::send(const Provider& provider, Route route, const std::string& model,
                                   const std::string& body, std::stop_token stop) {
  if (way_ == Way::keyProxy) {
    http::Request request = requestFor(provider, route, body);
    request.url = proxyPaths.at(static_cast<size_t>(route));
    request.headers.push_back({std::string(providerHeader), provider.name});
    if (!model.empty()) request.headers.push_back({std::string(modelHeader), urlSegment(model)});
    co_return co_await sendToProxy(std::move(request), stop);
  }
  http::Response response = co_await sendWithKey(provider, route, model, body, stop);
  // A command may print a token that expires, which AWS answers with 403.
  if ((response.status() == 401 || response.status() == 403) && keyring_.forget(provider)) {
    release(std::move(response));
    response = co_await sendWithKey(provider, route, model, body, stop);
  }
  co_return response;
}

Task<http::Response> Gateway::sendWithKey(const Provider& provider, Route route,
                                          const std::string& model, const std::string& body,
                                          std::stop_token stop) {
  const Keyring::Credential credential = co_await keyring_.keyFor(provider, stop);
  http::Request request = requestFor(provider, route, body);
  if (route == Route::ollamaDetails || route == Route::ollamaLoad) {
    request.method = "POST";
    request.body = Json{{"model", model}, {"stream", false}}.dump();
  }
  // The command may have printed a new key since the body was redacted.
  if (provider.settings.apiKeyCommand) redactor_->keysOnly().redact(request.body);
  request.url = urlFor(provider, route, model);
  request.headers = headersFor(provider, route, request.method == "POST", credential);
  if (!credential.accessKeyId.empty()) request.signer = signerFor(provider, credential);
  request.proxy = provider.settings.httpProxy;
  request.caFile = provider.settings.caFile;
  co_return co_await client_.send(std::move(request), std::move(stop));
}

Task<http::Response> Gateway::sendToProxy(http::Request request, std::stop_token stop) {
  const Path socket = keyProxySocket(*paths_);
  request.url.insert(0, "http://lockstep-proxy");
  request.unixSocket = socket;
  try {
    co_return co_await client_.send(std::move(request), std::move(stop));
  } catch (const http::TransportFailure& failure) {
    if (failure.kind() != http::TransportFailure::Kind::unreachable) throw;
    if (config::Lent::folder()) {
      throw Failure(
          Fault::ioError,
          fmt::format("Model requests go through your own machine, but nothing answers at "
                      "{}. Connect again.",
                      socket.string()));
    }
    throw Failure(
        Fault::ioError,
        fmt::format("`keyProxy` is set, but nothing answers at {}. Start `lockstep proxy`.",
                    socket.string()));
  }
}

}  // namespace lockstep::model
