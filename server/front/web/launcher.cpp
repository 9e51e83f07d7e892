#include "server/front/web/launcher.hpp"

#include <fmt/format.h>

#include "base/async/scope.hpp"
#include "base/digest.hpp"
#include "protocol/json.hpp"
#include "sandbox/host.hpp"
#include "server/http/client.hpp"

namespace lockstep::web {
namespace {

constexpr std::chrono::seconds launchTimeout{10};

Task<Connection> awaitConnection(const ConnectionFile& file, std::stop_token stop) {
  constexpr std::chrono::milliseconds pause{50};
  for (auto waited = pause; waited < launchTimeout; waited += pause) {
    if (std::optional<Connection> connection = file.read()) co_return std::move(*connection);
    co_await async::sleep(pause, stop);
  }
  throw Failure(Fault::conflict,
                "Another `lockstep web` has this workspace, but is not serving it. Stop that one.");
}

Task<std::string> readBody(http::Client& client, http::Request request, std::stop_token stop) {
  constexpr size_t replyBytes = 4096;
  http::Response response = co_await client.send(std::move(request), stop);
  co_return co_await response.readAll(replyBytes, stop);
}

}  // namespace

Task<std::string> fetchLoginUrl(const ConnectionFile& file, std::stop_token stop) {
  const Connection connection = co_await awaitConnection(file, stop);
  const std::string origin = fmt::format("http://127.0.0.1:{}", connection.port);
  const http::Request request{.method = "POST",
                              .url = origin + "/launch",
                              .headers = {{"Authorization", "Bearer " + connection.bearerToken}},
                              .body = "{}",
                              .stallTimeout = launchTimeout};
  http::Client client;
  const std::string body = co_await async::finally(readBody(client, request, stop), client.close());

  const std::string bootstrap = Json::tryParse(body).value_or(Json())["bootstrap"].text();
  if (!isDigest(bootstrap)) {
    throw Failure(Fault::denied, fmt::format("{} gave no link. Restart `lockstep web`.", origin));
  }
  co_return fmt::format("{}/#{}", origin, bootstrap);
}

Task<bool> openInBrowser(std::string url, std::vector<Path> untrusted, std::stop_token stop) {
  constexpr std::chrono::seconds patience{3};
#ifdef __APPLE__
  constexpr std::string_view openerName = "open";
#else
  constexpr std::string_view openerName = "xdg-open";
#endif
  const std::optional<Path> opener = sandbox::findHostProgram(openerName, untrusted);
  if (!opener) co_return false;
  sandbox::Command command{.argv = {"/bin/sh", "-c", R"(exec "$@" >/dev/null 2>&1)", "sh"},
                           .environment = sandbox::currentEnvironment()};
  // In a session of its own, a browser that the opener has to start outlives this program.
  if (const std::optional<Path> setsid = sandbox::findHostProgram("setsid", untrusted)) {
    command.argv.insert(command.argv.end(), {setsid->string(), "--fork", "--wait"});
  }
  command.argv.insert(command.argv.end(), {opener->string(), url});
  const sandbox::Captured opened = co_await sandbox::runOnHost(std::move(command), patience, stop);
  co_return opened.timedOut || opened.succeeded();
}

}  // namespace lockstep::web
