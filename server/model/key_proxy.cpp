#include "server/model/key_proxy.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/http/connection.hpp"
#include "server/model/exchange.hpp"

namespace lockstep::model {
namespace {

constexpr std::array<std::string_view, 5> relayedHeaders = {
    "content-type", "location", "retry-after", "retry-after-ms", "x-should-retry"};

Fd claimProxyRole(const Path& state) {
  makePrivateFolders(state);
  Fd lock = openFile(state / "proxy.lock", O_RDWR | O_CREAT);
  if (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    throw Failure(Fault::exists,
                  "Another `lockstep proxy` is already running for " + state.string() + ".");
  }
  return lock;
}

Fd listenPrivately(const Path& path) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  if (path.native().size() >= sizeof(address.sun_path)) {
    throw Failure(Fault::invalidArguments,
                  fmt::format("{} is too long for a socket. Set LOCKSTEP_HOME to a shorter path.",
                              path.string()));
  }
  path.native().copy(address.sun_path, sizeof(address.sun_path) - 1);
  Fd socket(::socket(AF_UNIX, SOCK_STREAM, 0));
  if (!socket) throwSystemError("Cannot make a socket");
  ::fcntl(socket.get(), F_SETFD, FD_CLOEXEC);
  // We hold the lock, so a socket that is there was left by a proxy that died.
  ::unlink(path.c_str());
  // Nobody can connect before `listen`, and by then it is owner-only.
  if (::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0 ||
      ::chmod(path.c_str(), S_IRUSR | S_IWUSR) != 0 || ::listen(socket.get(), SOMAXCONN) != 0) {
    throwSystemError("Cannot listen at " + path.string());
  }
  return socket;
}

std::string jsonResponse(int status, const Json& body, bool mayPass = false) {
  const std::string text = body.dump();
  return fmt::format(
      "HTTP/1.1 {} Proxy\r\ncontent-type: application/json\r\ncontent-length: {}\r\n"
      "x-should-retry: {}\r\nconnection: close\r\n\r\n{}",
      status, text.size(), mayPass, text);
}

std::string errorResponse(int status, const std::string& message, bool mayPass = false) {
  return jsonResponse(status, {{"error", {{"message", "`lockstep proxy` says: " + message}}}},
                      mayPass);
}

Task<ProxyRequest> readProxyRequest(async::Stream& client, std::stop_token stop) {
  const async::Deadline timeout(stop, std::chrono::minutes(1));
  HttpConnection connection(client);
  const std::string text =
      co_await connection.readHead(ProxyRequest::maxHeadBytes, timeout.token());
  const HttpHead head = HttpHead::parse(text);
  ProxyRequest request = ProxyRequest::from(head);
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

KeyProxy::KeyProxy(const config::Settings& settings, const config::Paths& paths,
                   const std::vector<Path>& untrusted)
    : settings_(&settings),
      socket_(keyProxySocket(paths)),
      lock_(claimProxyRole(paths.state)),
      listener_(listenPrivately(socket_)),
      gateway_(Gateway::Way::direct, settings, paths, redactor_, untrusted) {}

KeyProxy::~KeyProxy() { ::unlink(socket_.c_str()); }

Task<> KeyProxy::serve(std::stop_token stop) {
  try {
    co_await acceptClients(stop);
  } catch (const Cancelled&) {
    ::unlink(socket_.c_str());
  }
  co_await clients_.join();
  co_await gateway_.close();
}

Task<> KeyProxy::acceptClients(std::stop_token stop) {
  while (true) {
    async::throwIfCancelled(stop);
    if (Fd connection(::accept(listener_.fd(), nullptr, nullptr)); connection) {
      ::fcntl(connection.get(), F_SETFD, FD_CLOEXEC);
      clients_.spawn(serveClient(std::move(connection), stop));
    } else if (errno == EAGAIN) {
      co_await listener_.readable(stop);
    } else {
      // Out of descriptors, most likely, until some client is done.
      co_await async::sleep(std::chrono::milliseconds(100), stop);
    }
  }
}

Task<> KeyProxy::serveClient(Fd connection, std::stop_token stop) {
  async::Stream client(std::move(connection));
  async::Deadline work(stop);
  async::TaskGroup watcher;
  std::string refusal;
  try {
    ProxyRequest request = co_await readProxyRequest(client, work.token());
    watcher.spawn(stopAtHangUp(client, work));
    co_await answer(client, std::move(request), work.token());
  } catch (const Cancelled&) {
    work.stop();
  } catch (const std::exception& error) {
    refusal = errorResponse(400, redactor_.redacted(error.what()));
  }
  work.stop();
  co_await watcher.join();
  co_await client.writeAll(refusal, stop);
}

Task<> KeyProxy::answer(async::Stream& client, ProxyRequest request, std::stop_token stop) {
  if (!request.route) {
    const std::vector<std::string> names = co_await gateway_.providersInUse(stop);
    const std::string response = jsonResponse(200, {{"providers", names}});
    co_await client.writeAll(response, stop);
    co_return;
  }
  const Provider provider = findProvider(*settings_, request.provider, request.model);
  const Route route = *request.route;
  co_await gateway_.fetchKey(provider, stop);
  redactor_.redact(request.body);
  std::string failure;
  try {
    http::Response response =
        co_await gateway_.send(provider, route, request.model, request.body, stop);
    co_await relay(client, std::move(response), stop);
  } catch (const http::TransportFailure& error) {
    failure =
        errorResponse(502, redactor_.redacted(explainTransport(error, provider)), error.mayPass());
  }
  co_await client.writeAll(failure, stop);
}

Task<> KeyProxy::relay(async::Stream& client, http::Response response, std::stop_token stop) {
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
