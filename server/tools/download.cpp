#include "server/tools/download.hpp"

#include <fmt/format.h>
#include <sys/socket.h>

#include <algorithm>
#include <set>

#include "base/async/scope.hpp"
#include "base/text.hpp"
#include "base/url.hpp"
#include "sandbox/network/egress_proxy.hpp"
#include "server/events/commands.hpp"
#include "server/http/client.hpp"
#include "server/http/links.hpp"

namespace lockstep::tools {
namespace {

constexpr size_t longestUrl = 4096;
constexpr size_t largestDownload = size_t{10} << 20;
constexpr int mostRedirects = 10;
constexpr std::chrono::seconds downloadPatience{60};

class Downloader {
 public:
  Downloader(const call::Call& call, Reach reach) : call_(call), reach_(std::move(reach)) {}

  Task<Download> follow(WebAddress address) {
    for (int redirects = 0; redirects <= mostRedirects; ++redirects) {
      Answer answer;
      try {
        answer = co_await async::finally(request(address), closeProxy());
      } catch (const Failure& failure) {
        if (!refused_) explain(failure, address);
      }
      if (refused_) refuse(address, *refused_);
      if (!answer.location) co_return std::move(answer.download);
      const std::optional<std::string> next = http::resolveLink(address.url, *answer.location);
      if (!next) {
        throw Failure(Fault::unsupported,
                      fmt::format("It redirects to {}, which is not an http or https URL.",
                                  firstLine(*answer.location, 200)));
      }
      address = WebAddress::parse(*next);
    }
    throw Failure(Fault::ioError, fmt::format("It redirects more than {} times.", mostRedirects));
  }

  Task<> close() { return client_.close(); }

 private:
  struct Answer {
    Download download;
    std::optional<std::string> location;
  };

  /// Returns the proxy's URL.
  Task<std::string> openProxy(const WebAddress& address) {
    std::vector<std::string> hosts = reach_.hosts;
    if (reach_.allPublic && !address.isPlainlyPrivate())
      hosts.push_back(address.endpoint.toString());
    Fd socket = co_await sandbox::openHostSocket(AF_INET, deadline_.token());
    proxy_.emplace(std::move(socket), sandbox::HostList(hosts), sandbox::currentEnvironment(),
                   [this](const sandbox::EgressDecision& decision) { note(decision); });
    sandbox::Environment variables;
    proxy_->announceIn(variables);
    co_return variables.at("HTTPS_PROXY");
  }

  Task<> closeProxy() {
    if (proxy_) co_await proxy_->close();
    proxy_.reset();
  }

  void note(const sandbox::EgressDecision& decision) {
    if (!decision.allowed) refused_ = decision.missing;
    const std::pair key(decision.target.toString(), decision.allowed);
    if (logged_.contains(key)) return;
    call_.session.record(events::NetworkDecided{call_.id, decision.target.host,
                                                decision.target.port, decision.allowed});
    logged_.insert(key);
  }

  Task<Answer> request(const WebAddress& address) {
    http::Request get{.url = address.url,
                      .headers = {{"Accept", "text/markdown, text/html;q=0.9, */*;q=0.8"}}};
    get.decodeUpTo = largestDownload;
    get.proxy = co_await openProxy(address);
    http::Response response = co_await client_.send(std::move(get), deadline_.token());
    const int status = response.status();
    Answer answer{{address.url, asciiLower(response.header("content-type").value_or(""))}};
    if (status / 100 == 3) answer.location = response.header("location");
    if (answer.location) co_return answer;
    answer.download.body = co_await response.readAll(largestDownload, deadline_.token());
    if (status / 100 == 2) co_return answer;
    const std::string& type = answer.download.contentType;
    const bool says = type.starts_with("text/plain") || type.find("json") != std::string::npos;
    const std::string_view said = says ? utf8Prefix(trim(answer.download.body), 300) : "";
    throw Failure(status == 404 || status == 410 ? Fault::notFound : Fault::ioError,
                  fmt::format("{} answered HTTP {}{}{}", address.url, status,
                              said.empty() ? "." : ": ", printable(said)));
  }

  /// Call it while `failure` is being handled.
  [[noreturn]] void explain(const Failure& failure, const WebAddress& address) const {
    if (deadline_.expired() && !call_.stop.stop_requested()) {
      throw Failure(Fault::ioError, fmt::format("{} did not come within {} seconds.", address.url,
                                                downloadPatience.count()));
    }
    if (failure.fault() == Fault::tooLarge) {
      throw Failure(Fault::tooLarge,
                    fmt::format("{} is over {} MiB. Download it with a command instead.",
                                address.url, largestDownload >> 20));
    }
    const auto* transport = dynamic_cast<const http::TransportFailure*>(&failure);
    if (transport != nullptr && transport->kind() == http::TransportFailure::Kind::unreachable) {
      throw Failure(Fault::ioError,
                    fmt::format("Cannot reach {}: its name is unknown, or it does not answer.",
                                address.endpoint.toString()));
    }
    throw;
  }

  [[noreturn]] static void refuse(const WebAddress& address, const std::string& missing) {
    if (missing == address.endpoint.toString()) {
      throw Failure(Fault::denied,
                    fmt::format("It redirects to {}, whose host this call may not reach. To ask "
                                "for it, call fetch_url with that URL.",
                                address.url));
    }
    throw Failure(Fault::denied,
                  fmt::format("{} leads to the private address {}, which is reached only if the "
                              "user lists it in `sandbox.network`.",
                              address.url, missing));
  }

  const call::Call& call_;
  Reach reach_;
  async::Deadline deadline_{call_.stop, downloadPatience};
  http::Client client_;
  std::optional<sandbox::EgressProxy> proxy_;
  std::set<std::pair<std::string, bool>> logged_;
  /// What the proxy would have had to be allowed.
  std::optional<std::string> refused_;
};

}  // namespace

WebAddress WebAddress::parse(std::string_view url) {
  const Url parts = Url::parse(url);
  const std::string scheme = asciiLower(parts.scheme.value_or(""));
  std::optional<sandbox::Endpoint> endpoint = sandbox::Endpoint::parse(parts.hostAndPort);
  std::string escaped = withUrlEscapes(url);
  if ((scheme != "http" && scheme != "https") || !endpoint || parts.userInfo ||
      escaped.size() > longestUrl || printable(escaped) != escaped ||
      url.find_first_of("\t\n") != std::string_view::npos) {
    throw Failure(
        Fault::invalidArguments,
        fmt::format(
            "{} cannot be fetched. Give an http:// or https:// URL of at most {} "
            "bytes, with its host in ASCII (xn--…), and no line break, user name or password.",
            parts.userInfo ? "That" : printable(firstLine(url, 200)), longestUrl));
  }
  const bool namesPort = endpoint->port != 0;
  if (!namesPort) endpoint->port = scheme == "http" ? 80 : 443;
  return {std::move(escaped), std::move(*endpoint), namesPort};
}

bool WebAddress::isPlainlyPrivate() const {
  const std::optional<sandbox::IpAddress> address = sandbox::IpAddress::parse(endpoint.host);
  return address ? !address->isPublic() : endpoint.host == "localhost";
}

Task<Download> download(const call::Call& call, WebAddress address, Reach reach) {
  Downloader downloader(call, std::move(reach));
  co_return co_await async::finally(downloader.follow(std::move(address)), downloader.close());
}

}  // namespace lockstep::tools
