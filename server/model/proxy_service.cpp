#include "server/model/proxy_service.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/http/connection.hpp"
#include "server/model/exchange.hpp"

namespace lockstep::model {
namespace {

constexpr std::array<std::string_view, 5> relayedHeaders = {
    "content-type", "location", "retry-after", "retry-after-ms", "x-should-retry"};

std::string jsonResponse(int status, const Json& body, bool mayPass = false) {
  const std::string text = body.dump();
  return fmt::format(
      "HTTP/1.1 {} Proxy\r\ncontent-type: application/json\r\ncontent-length: {}\r\n"
      "x-should-retry: {}\r\nconnection: close\r\n\r\n{}",
      status, text.size(), mayPass, text);
}

Task<ProxyRequest> readProxyRequest(async::Stream& client, size_t maxBodyBytes,
                                    std::stop_token stop) {
  const async::Deadline timeout(stop, std::chrono::minutes(1));
  HttpConnection connection(client);
  const std::string text =
      co_await connection.readHead(ProxyRequest::maxHeadBytes, timeout.token());
  const HttpHead head = HttpHead::parse(text);
  ProxyRequest request = ProxyRequest::from(head);
  if (head.bodyBytes > maxBodyBytes) {
    throw Failure(Fault::tooLarge,
                  fmt::format("A request may have at most {} MiB.", maxBodyBytes >> 20));
  }
  HttpBodyDecoder body(head);
  while (!body.complete()) request.body += co_await connection.readBody(body, timeout.token());
  co_return request;
}

/// A client sends nothing after its request, so a read that returns means that it has hung up.
Task<> stopAtHangUp(async::Stream& client, async::Deadline& work) {
  std::array<char, 1> byte{};
  co_await client.readSome(byte, work.token());
  work.stop();
}

Task<> writeChunk(async::Stream& client, std::string bytes, std::stop_token stop) {
  if (bytes.empty()) co_return;
  const std::string chunk = fmt::format("{:x}\r\n{}\r\n", bytes.size(), bytes);
  co_await client.writeAll(chunk, std::move(stop));
}

}  // namespace

ProxyService::ProxyService(Options options, const config::Settings& settings,
                           const config::Paths& paths, sandbox::UntrustedFolders untrusted)
    : options_(std::move(options)),
      settings_(&settings),
      gateway_(options_.way, settings, paths, redactor_, std::move(untrusted)) {}

std::string ProxyService::errorResponse(int status, std::string_view message, bool mayPass) const {
  const std::string said =
      redactor_.redacted(fmt::format("{} says: {}", options_.speaker, message));
  return jsonResponse(status, {{"error", {{"message", said}}}}, mayPass);
}

Task<> ProxyService::requireInUse(const std::string& provider, std::stop_token stop) {
  const std::vector<std::string> names = co_await gateway_.providersInUse(std::move(stop));
  if (std::ranges::count(names, provider) > 0) co_return;
  throw Failure(Fault::denied,
                fmt::format("The provider {} is not set up. Run `lockstep login` on that machine, "
                            "or name it under `providers` in the settings there.",
                            provider));
}

Task<> ProxyService::serveClient(Fd connection, std::stop_token stop) {
  async::Stream client(std::move(connection));
  async::Deadline work(stop);
  async::TaskGroup watcher;
  std::string refusal;
  try {
    ProxyRequest request = co_await readProxyRequest(client, options_.maxBodyBytes, work.token());
    watcher.spawn(stopAtHangUp(client, work));
    co_await answer(client, std::move(request), work.token());
  } catch (const Cancelled&) {
    work.stop();
  } catch (const std::exception& error) {
    refusal = errorResponse(400, error.what());
  }
  work.stop();
  co_await watcher.join();
  co_await client.writeAll(refusal, stop);
}

Task<> ProxyService::answer(async::Stream& client, ProxyRequest request, std::stop_token stop) {
  if (!request.route) {
    const std::vector<std::string> names = co_await gateway_.providersInUse(stop);
    const std::string response = jsonResponse(200, {{"providers", names}});
    co_await client.writeAll(response, stop);
    co_return;
  }
  const Provider provider = findProvider(*settings_, request.provider, request.model);
  if (options_.onlyProvidersInUse) co_await requireInUse(provider.name, stop);
  const Route route = *request.route;
  co_await gateway_.fetchKey(provider, stop);
  redactor_.redact(request.body);
  std::string failure;
  try {
    http::Response response =
        co_await gateway_.send(provider, route, request.model, request.body, stop);
    co_await relay(client, std::move(response), stop);
  } catch (const http::TransportFailure& error) {
    failure = errorResponse(502, explainTransport(error, provider), error.mayPass());
  }
  co_await client.writeAll(failure, stop);
}

Task<> ProxyService::relay(async::Stream& client, http::Response response, std::stop_token stop) {
  std::string head = fmt::format("HTTP/1.1 {} Relayed\r\n", response.status());
  for (const auto& [name, value] : response.headers()) {
    if (std::find(relayedHeaders.begin(), relayedHeaders.end(), name) == relayedHeaders.end())
      continue;
    head += fmt::format("{}: {}\r\n", name, redactor_.redacted(value));
  }
  head += "transfer-encoding: chunked\r\nconnection: close\r\n\r\n";
  secrets::RedactingStream redacting(redactor_);
  try {
    co_await client.writeAll(head, stop);
    while (true) {
      const std::string bytes = co_await response.read(stop);
      if (bytes.empty()) break;
      co_await writeChunk(client, redacting.feed(bytes), stop);
    }
    co_await writeChunk(client, redacting.finish(), stop);
    co_await client.writeAll("0\r\n\r\n", stop);
  } catch (const Failure&) {
    co_return;  // With no last chunk, a client that is still there sees that the body was cut.
  }
}

}  // namespace lockstep::model
