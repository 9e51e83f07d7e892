#include "server/cli/mcp_login.hpp"

#include <fmt/format.h>

#include <csignal>
#include <cstdio>

#include "base/async/scope.hpp"
#include "base/text.hpp"
#include "base/url.hpp"
#include "server/extensions/mcp/oauth/sign_in.hpp"
#include "server/front/web/launcher.hpp"
#include "server/model/provider.hpp"
#include "server/session/project.hpp"

namespace lockstep::cli {
namespace {

Task<> showSignInLink(const Context& context, std::string link, bool noOpen, std::stop_token stop) {
  fmt::print(stderr, "Sign in at this link, in a browser on this machine:\n");
  fmt::print("{}\n", link);
  std::fflush(stdout);
  if (noOpen) co_return;
  std::vector<Path> untrusted = context.settings.sandbox.write;
  untrusted.push_back(context.root);
  co_await web::openInBrowser(std::move(link), std::move(untrusted), std::move(stop));
}

Task<> changeMcpLogin(const Context& context, const extensions::Services& services,
                      const std::string& server, bool remove, bool noOpen, std::stop_token stop) {
  if (remove) {
    const bool existed = co_await extensions::oauth::signOut(services, server, stop);
    fmt::print("{} tokens for {}.\n", existed ? "Removed the stored" : "There were no stored",
               printable(server));
    co_return;
  }
  const extensions::oauth::ShowLink show = [&](const std::string& link) {
    return showSignInLink(context, link, noOpen, stop);
  };
  const Path file = co_await extensions::oauth::signIn(services, server, show, stop);
  fmt::print("Signed in to {}. Its tokens are in {}.\n", printable(server), file.string());
}

}  // namespace

std::optional<std::string> mcpServerNamed(const config::Settings& settings,
                                          const std::string& word) {
  constexpr std::string_view prefix = "mcp:";
  if (word.starts_with(prefix)) return word.substr(prefix.size());
  if (Url::parse(word).isHttp()) return word;
  if (!settings.values["mcpServers"].contains(word) || settings.providers.contains(word))
    return std::nullopt;
  try {
    model::findProvider(settings, word);
    return std::nullopt;
  } catch (const Failure&) {
    return word;
  }
}

int runMcpLogin(const Context& context, const std::string& server, bool remove, bool noOpen) {
  std::stop_source interrupted;
  const async::SignalWatch signals({SIGINT, SIGTERM, SIGHUP},
                                   [&](int) { interrupted.request_stop(); });
  const std::vector<Path> roots = {context.root};
  session::Project project(context.paths, context.settings, roots);
  async::run(async::finally(changeMcpLogin(context, project.extensions().services(), server, remove,
                                           noOpen, interrupted.get_token()),
                            project.shutdown()));
  return 0;
}

}  // namespace lockstep::cli
