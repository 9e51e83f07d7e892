#include "server/extensions/mcp/oauth/sign_in.hpp"

#include <fmt/format.h>
#include <sys/socket.h>

#include <algorithm>

#include "base/async/scope.hpp"
#include "base/base64.hpp"
#include "base/digest.hpp"
#include "base/http/connection.hpp"
#include "base/text.hpp"
#include "base/url.hpp"
#include "sandbox/network/sockets.hpp"
#include "server/config/team.hpp"
#include "server/extensions/foreign_text.hpp"
#include "server/extensions/mcp/oauth/discovery.hpp"
#include "server/extensions/variables.hpp"
#include "server/secrets/redactor.hpp"

namespace lockstep::extensions::oauth {
namespace {

constexpr std::chrono::minutes browserTimeout{10};
constexpr std::string_view callbackPath = "/callback";

ProgramSpec specOfServer(const Services& services, const std::string& server) {
  const config::Settings& settings = services.settings;
  settings.requireValid();
  if (Url::parse(server).isHttp()) return {.name = server, .url = server};
  for (ProgramSpec& spec : decodePrograms(Kind::mcpServer, settings.values["mcpServers"])) {
    if (spec.name != server) continue;
    if (spec.url.empty()) {
      throw Failure(Fault::unsupported,
                    spec.label() + " is a program. It takes its credentials from `env`.");
    }
    spec.expandsVariables = true;
    secrets::Redactor unused;
    return withVariables(std::move(spec), services, unused);
  }
  throw Failure(Fault::notFound,
                fmt::format("The settings have no enabled MCP server \"{}\". For one that only "
                            "your editor names, run `lockstep login` with its URL.",
                            plainLine(server, 80)));
}

/// The SHA-256 of the verifier, in the URL-safe form of base64.
std::string challengeOfVerifier(const std::string& verifier) {
  const std::string hex = digestOf(verifier);
  std::string bytes;
  for (size_t at = 0; at < hex.size(); at += 2)
    bytes += static_cast<char>(std::stoi(hex.substr(at, 2), nullptr, 16));
  std::string encoded = toBase64(bytes);
  std::ranges::replace(encoded, '+', '-');
  std::ranges::replace(encoded, '/', '_');
  std::erase(encoded, '=');
  return encoded;
}

std::string plainPage(std::string_view status, std::string_view text) {
  return fmt::format(
      "HTTP/1.1 {}\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: {}\r\n"
      "Cache-Control: no-store\r\nConnection: close\r\n\r\n{}",
      status, text.size(), text);
}

class SignIn {
 public:
  SignIn(const Services& services, ProgramSpec spec)
      : services_(services),
        spec_(std::move(spec)),
        endpoints_(services.settings.team, spec_.url) {}

  Task<Path> run(const ShowLink& show, std::stop_token stop) {
    authority_ = co_await discoverAuthority(endpoints_, spec_, stop);
    login_.resource = authority_.resource;
    login_.tokenEndpoint = authority_.metadata["token_endpoint"].text();
    co_await listen(stop);
    co_await identifyClient(stop);
    const std::string link = authorizationLink();
    co_await show(link);
    const std::string code = co_await awaitCode(stop);
    const Form grant = {{"grant_type", "authorization_code"},
                        {"code", code},
                        {"code_verifier", verifier_},
                        {"redirect_uri", redirectUri_}};
    co_await endpoints_.redeem(login_, grant, stop);
    const LoginFile file(services_.paths, spec_.url);
    const Fd lock = co_await file.lock(stop);
    file.write(login_);
    co_return file.path();
  }

  Task<> close() {
    if (listener_) co_await listener_->close();
    co_await endpoints_.close();
  }

 private:
  Task<> listen(std::stop_token stop) {
    Fd socket = co_await sandbox::openHostSocket(AF_INET, std::move(stop));
    listener_.emplace(std::move(socket), sandbox::loopbackAddresses().front(),
                      static_cast<uint16_t>(spec_.oauth["callbackPort"].integer()),
                      [this](async::Stream& stream, std::stop_token closing) {
                        return answerBrowser(stream, std::move(closing));
                      });
    redirectUri_ = fmt::format("http://127.0.0.1:{}{}", listener_->port(), callbackPath);
  }

  std::string setting(std::string_view name) const {
    std::string value = spec_.oauth[name].text();
    fillInVariables(value, services_, nullptr);
    return value;
  }

  std::string scope() const {
    std::vector<std::string> scopes = authority_.scopes;
    scopes.push_back(spec_.oauth["scopes"].text());
    for (const Json& more : spec_.oauth["scopes"].items()) scopes.push_back(more.text());
    const std::string all = join(scopes, " ");
    scopes.clear();
    const auto add = [&](std::string_view word) {
      if (!word.empty() && std::ranges::find(scopes, word) == scopes.end())
        scopes.emplace_back(word);
    };
    for (const std::string_view word : split(all, ' ')) add(word);
    // Alone, it would take the place of the default scopes.
    if (!scopes.empty() && authority_.supports("scopes_supported", "offline_access"))
      add("offline_access");
    return join(scopes, " ");
  }

  Task<> identifyClient(std::stop_token stop) {
    constexpr std::string_view methods = "token_endpoint_auth_methods_supported";
    login_.clientId = setting("clientId");
    login_.clientSecret = setting("clientSecret");
    login_.postsSecret = authority_.supports(methods, "client_secret_post");
    if (!login_.clientId.empty()) co_return;

    const std::string advice =
        "Register one by hand, with the redirect URI http://127.0.0.1:PORT/callback, and set "
        "`oauth.clientId` and `oauth.callbackPort` in the server's entry.";
    const std::string& endpoint = authority_.metadata["registration_endpoint"].text();
    if (endpoint.empty()) {
      throw Failure(Fault::unsupported,
                    "The authorization server lets no client register itself. " + advice);
    }
    Json client{{"client_name", "Lockstep"},
                {"application_type", "native"},
                {"token_endpoint_auth_method", "none"}};
    if (authority_.metadata.contains(methods) && !authority_.supports(methods, "none")) {
      client.set("token_endpoint_auth_method",
                 login_.postsSecret ? "client_secret_post" : "client_secret_basic");
    }
    client.edit("redirect_uris").push(redirectUri_);
    client.edit("response_types").push("code");
    client.edit("grant_types").push("authorization_code").push("refresh_token");
    if (!scope().empty()) client.set("scope", scope());
    const http::Request request{.method = "POST",
                                .url = endpoint,
                                .headers = {{"Content-Type", "application/json"}},
                                .body = client.dump()};
    const Endpoints::Reply reply = co_await endpoints_.send(request, std::move(stop));
    login_.clientId = reply.body["client_id"].text();
    if (reply.status / 100 != 2 || login_.clientId.empty()) {
      throw Failure(Fault::denied,
                    fmt::format("The authorization server would not register a client ({}). {}",
                                reply.complaint(), advice));
    }
    login_.clientSecret = reply.body["client_secret"].text();
    if (const Json& method = reply.body["token_endpoint_auth_method"]; method.isString())
      login_.postsSecret = method != "client_secret_basic";
  }

  std::string authorizationLink() const {
    const std::string& endpoint = authority_.metadata["authorization_endpoint"].text();
    const Form query = {{"response_type", "code"},
                        {"client_id", login_.clientId},
                        {"redirect_uri", redirectUri_},
                        {"state", state_},
                        {"scope", scope()},
                        {"resource", login_.resource},
                        {"code_challenge", challengeOfVerifier(verifier_)},
                        {"code_challenge_method", "S256"}};
    return fmt::format("{}{}{}", endpoint, endpoint.find('?') == std::string::npos ? '?' : '&',
                       encodeForm(query));
  }

  /// Any page or program can reach the port. Only this sign-in's own browser knows `state_`.
  Task<> answerBrowser(async::Stream& stream, std::stop_token stop) {
    lockstep::HttpConnection browser(stream);
    const async::Deadline limit(stop, std::chrono::seconds(30));
    const std::string head = co_await browser.readHead(size_t{64} << 10, limit.token());
    const std::string target = HttpHead::parse(head).target;
    const size_t mark = target.find('?');
    Form query = decodeForm(std::string_view(target).substr(mark + 1));
    const bool ours = target.substr(0, mark) == callbackPath && query["state"] == state_;
    const std::string page =
        ours ? plainPage("200 OK", "You can close this page. The terminal says how it went.\n")
             : plainPage("400 Bad Request", "Lockstep is not waiting for this request.\n");
    co_await browser.finishWith(page, limit.token());
    if (ours) returned_.set(std::move(query));
  }

  Task<std::string> awaitCode(std::stop_token stop) {
    const async::Deadline limit(stop, browserTimeout);
    Form query;
    try {
      query = co_await returned_.take(limit.token());
    } catch (const Cancelled&) {
      if (!limit.expired()) throw;
      throw Failure(Fault::ioError, fmt::format("The browser did not come back within {} minutes.",
                                                browserTimeout.count()));
    }
    // RFC 9207: a code from one authorization server must not be sent to another.
    const Json& metadata = authority_.metadata;
    const bool promised = metadata["authorization_response_iss_parameter_supported"].boolean();
    if ((promised || query.contains("iss")) && query["iss"] != metadata["issuer"].text()) {
      throw Failure(Fault::denied,
                    "The answer does not name the authorization server that was asked, so it is "
                    "not used.");
    }
    if (query["code"].empty()) {
      throw Failure(Fault::denied,
                    fmt::format("The sign-in was refused: {}.",
                                plainLine(query["error"] + " " + query["error_description"], 300)));
    }
    co_return query["code"];
  }

  const Services& services_;
  ProgramSpec spec_;
  Endpoints endpoints_;
  Authority authority_;
  Login login_;
  std::string state_ = randomHex(16);
  std::string verifier_ = randomHex(32);
  std::string redirectUri_;
  std::optional<sandbox::Acceptor> listener_;
  async::Deferred<Form> returned_;
};

}  // namespace

Task<Path> signIn(const Services& services, std::string server, ShowLink show,
                  std::stop_token stop) {
  const config::TeamPolicy& team = services.settings.team;
  if (!team.mcp) throw Failure(Fault::denied, config::teamRefusal(team, "turns MCP servers off"));
  ProgramSpec spec = specOfServer(services, server);
  for (const auto& header : spec.headers) {
    if (asciiLower(header.first) != "authorization") continue;
    throw Failure(Fault::invalidArguments,
                  spec.label() + " has an `Authorization` in its `headers`. Remove it to sign in.");
  }
  SignIn flow(services, std::move(spec));
  co_return co_await async::finally(flow.run(show, std::move(stop)), flow.close());
}

Task<bool> signOut(const Services& services, std::string server, std::stop_token stop) {
  const LoginFile file(services.paths, specOfServer(services, server).url);
  const Fd lock = co_await file.lock(std::move(stop));
  co_return file.remove();
}

}  // namespace lockstep::extensions::oauth
