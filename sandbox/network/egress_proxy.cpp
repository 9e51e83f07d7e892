#include "sandbox/network/egress_proxy.hpp"

#include <fmt/format.h>
#include <sys/socket.h>

#include <algorithm>

#include "base/digest.hpp"
#include "base/failure.hpp"
#include "base/http/connection.hpp"
#include "base/text.hpp"
#include "sandbox/network/upstream.hpp"

namespace lockstep::sandbox {
namespace {

constexpr size_t maxHeadBytes = size_t{64} << 10;
constexpr std::chrono::seconds headPatience{30};

std::string errorReply(std::string_view status, std::string_view message,
                       std::string_view headers = {}) {
  const std::string body = fmt::format("Lockstep's sandbox proxy: {}\n", message);
  return fmt::format(
      "HTTP/1.1 {}\r\n{}Content-Type: text/plain\r\nContent-Length: {}\r\n"
      "Connection: close\r\n\r\n{}",
      status, headers, body.size(), body);
}

std::string errorReply(const Failure& failure) {
  if (failure.fault() == Fault::invalidArguments)
    return errorReply("400 Bad Request", failure.what());
  return errorReply(failure.fault() == Fault::denied ? "403 Forbidden" : "502 Bad Gateway",
                    failure.what());
}

}  // namespace

/// One connection, which carries one request or one tunnel.
class EgressProxy::Exchange {
 public:
  static Task<> serve(EgressProxy& proxy, async::Stream& client, std::stop_token stop) {
    Exchange exchange(proxy, client, stop);
    std::string refusal;
    try {
      refusal = co_await exchange.open();
    } catch (const Cancelled&) {
      throw;
    } catch (const Failure& failure) {
      refusal = errorReply(failure);
    }
    if (refusal.empty()) {
      co_await exchange.relay();
    } else {
      co_await exchange.client_.finishWith(std::move(refusal), stop);
    }
  }

  Exchange(EgressProxy& proxy, async::Stream& client, const std::stop_token& stop)
      : proxy_(proxy), client_(client), work_(stop) {}

 private:
  /// Connects to the server, or returns the reply that asks for the credential.
  Task<std::string> open() {
    {
      const async::Deadline patience(work_.token(), headPatience);
      const std::string head = co_await client_.readHead(maxHeadBytes, patience.token());
      request_ = EgressRequest::parse(head);
    }
    // Compared as digests, so that the time taken says nothing about the credential.
    if (digestOf(request_.authorization) != digestOf(basicAuthorization(proxy_.credentials_))) {
      co_return errorReply("407 Proxy Authentication Required",
                           "Use the credential in this command's HTTPS_PROXY.",
                           "Proxy-Authenticate: Basic realm=\"lockstep\"\r\n");
    }
    if (!proxy_.hosts_.allows(request_.target)) deny(request_.target.toString());
    upstream_ = Upstream::find(proxy_.user_, request_.target, request_.tunnel);
    std::vector<IpAddress> addresses = co_await allowedAddresses();
    proxy_.observer_({request_.target, true, {}});

    if (upstream_) addresses = co_await resolveHost(upstream_->endpoint.host, work_.token());
    const uint16_t port = upstream_ ? upstream_->endpoint.port : request_.target.port;
    const SocketSource host = openHostSocket;
    async::Stream server = co_await connectTo(host, addresses, port, work_.token());
    server_.emplace(std::move(server));
    co_return std::string();
  }

  /// These very addresses are connected to, so a name cannot change its answer after the check.
  Task<std::vector<IpAddress>> allowedAddresses() {
    std::vector<IpAddress> addresses;
    try {
      addresses = co_await resolveHost(request_.target.host, work_.token());
    } catch (const Failure& failure) {
      if (failure.fault() != Fault::notFound) throw;
      // Behind a proxy, often only the proxy can resolve outside names.
      if (upstream_) co_return addresses;
      proxy_.observer_({request_.target, true, {}});
      throw;
    }
    const uint16_t port = request_.target.port;
    const auto forbidden = [&](const IpAddress& one) {
      return !proxy_.hosts_.allowsAddress(one, port);
    };
    const auto first = std::find_if(addresses.begin(), addresses.end(), forbidden);
    // Another proxy resolves the name again, and might pick any of them.
    if (first != addresses.end() &&
        (upstream_ || std::all_of(addresses.begin(), addresses.end(), forbidden))) {
      deny(Endpoint{first->toString(), port}.toString());
    }
    std::erase_if(addresses, forbidden);
    co_return addresses;
  }

  [[noreturn]] void deny(const std::string& missing) {
    proxy_.observer_({request_.target, false, missing});
    throw Failure(Fault::denied, missing + " is not among the hosts that this command may reach.");
  }

  Task<> relay() {
    const std::stop_token stop = work_.token();
    if (upstream_ || !request_.tunnel) {
      const std::string head =
          request_.forwarded(upstream_.has_value(), upstream_ ? upstream_->authorization : "");
      co_await server_->writeAll(head, stop);
    }
    if (request_.tunnel) {
      co_await tunnel();
      co_return;
    }
    async::TaskGroup sending;
    sending.spawn(sendBody());
    try {
      co_await copyStream(*server_, client_.stream(), stop);
      work_.restart(std::chrono::seconds(1));
    } catch (const Failure&) {
      work_.stop();
    }
    co_await sending.join();
  }

  Task<> tunnel() {
    const std::stop_token stop = work_.token();
    HttpConnection server(*server_);
    if (upstream_) {
      const std::string head = co_await server.readHead(maxHeadBytes, stop);
      const std::string status = firstLine(head, 100);
      // Bridged to a proxy that has refused, the command could ask it for any other host.
      if (!status.starts_with("HTTP/1.") || status.find(" 2") != status.find(' ')) {
        const std::string reply =
            errorReply("502 Bad Gateway", "The user's own proxy answered: " + status);
        co_await client_.finishWith(reply, stop);
        co_return;
      }
    }
    const std::string established =
        "HTTP/1.1 200 Connection established\r\n\r\n" + server.takeUnread();
    co_await client_.stream().writeAll(established, stop);
    const std::string sentEarly = client_.takeUnread();
    co_await server_->writeAll(sentEarly, stop);
    co_await bridge(client_.stream(), *server_, stop);
  }

  /// Only this request's body goes on: what follows it could be a request for another host.
  Task<> sendBody() {
    try {
      HttpBodyDecoder body(request_.head);
      while (!body.complete()) {
        std::string piece = co_await client_.readBody(body, work_.token());
        // Chunks are framed anew, so that the next hop sees the body end where this one does.
        if (request_.head.chunked) {
          if (!piece.empty()) piece = fmt::format("{:x}\r\n{}\r\n", piece.size(), piece);
          if (body.complete()) piece += "0\r\n\r\n";
        }
        co_await server_->writeAll(piece, work_.token());
      }
      co_await client_.readMore(work_.token());
      work_.stop();
    } catch (const Failure&) {
      // The client has no more to say, or the server will hear no more. Its reply may still come.
      ::shutdown(server_->fd(), SHUT_WR);
    }
  }

  EgressProxy& proxy_;
  HttpConnection client_;
  async::Deadline work_;
  EgressRequest request_;
  std::optional<Upstream> upstream_;
  std::optional<async::Stream> server_;
};

EgressProxy::EgressProxy(Fd socket, HostList hosts, Environment user, Observer observer)
    : hosts_(std::move(hosts)),
      user_(std::move(user)),
      observer_(std::move(observer)),
      credentials_("lockstep:" + randomHex(16)),
      acceptor_(std::move(socket), loopbackAddresses().front(), 0,
                [this](async::Stream& client, std::stop_token stop) {
                  return Exchange::serve(*this, client, std::move(stop));
                }) {}

void EgressProxy::announceIn(Environment& environment) const {
  std::erase_if(environment, [](const auto& variable) {
    const std::string name = asciiLower(variable.first);
    return name.ends_with("_proxy") || name.ends_with("_noproxy");
  });
  const std::string url = fmt::format("http://{}@127.0.0.1:{}", credentials_, acceptor_.port());
  for (const char* name : {"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"}) {
    environment[name] = environment[asciiLower(name)] = url;
  }
  // The box's own servers are reached directly, unless the list means the host's by that name.
  std::vector<std::string> direct = {"localhost", "127.0.0.1", "::1"};
  std::erase_if(direct, [this](const std::string& host) { return hosts_.mentions(host); });
  environment["NO_PROXY"] = environment["no_proxy"] = join(direct, ",");
  environment["NODE_USE_ENV_PROXY"] = "1";

  // The JVM reads none of those.
  const size_t colon = credentials_.find(':');
  std::string& java = environment["JAVA_TOOL_OPTIONS"];
  for (const char* scheme : {"http", "https"}) {
    java += fmt::format(
        " -D{0}.proxyHost=127.0.0.1 -D{0}.proxyPort={1} -D{0}.proxyUser={2} "
        "-D{0}.proxyPassword={3}",
        scheme, acceptor_.port(), credentials_.substr(0, colon), credentials_.substr(colon + 1));
  }
  java += " -Djdk.http.auth.tunneling.disabledSchemes= -Dhttp.nonProxyHosts=" + join(direct, "|");
}

}  // namespace lockstep::sandbox
