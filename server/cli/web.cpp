#include "server/cli/web.hpp"

#include <fmt/format.h>

#include <csignal>
#include <cstdio>

#include "base/async/scope.hpp"
#include "server/front/web/launcher.hpp"
#include "server/front/web/site.hpp"

namespace lockstep::cli {
namespace {

Task<> launchPage(const Context& context, const web::ConnectionFile& file, bool noOpen,
                  std::stop_token stop) {
  const std::string url = co_await web::fetchLoginUrl(file, stop);
  if (!noOpen) {
    std::vector<Path> untrusted = context.settings.sandbox.write;
    untrusted.push_back(context.root);
    const bool opened = co_await web::openInBrowser(url, std::move(untrusted), stop);
    if (opened) co_return;
    fmt::print(stderr, "No browser could be started.\n");
  }
  fmt::print(stderr, "Open this link within {} seconds. It works once.\n",
             web::bootstrapLifetime.count());
  fmt::print("{}\n", url);
  std::fflush(stdout);
}

Task<> serveUntilStopped(const Context& context, const web::Site& site,
                         const web::ConnectionFile& file, bool noOpen, std::stop_token stop) {
  try {
    file.write(site.connection());
    co_await launchPage(context, file, noOpen, stop);
    fmt::print(stderr,
               "Serving on 127.0.0.1:{} until Ctrl-C. Run `lockstep web` again for another link.\n",
               site.connection().port);
    async::Condition never;
    co_await never.wait(stop);
  } catch (const std::exception&) {
    if (!stop.stop_requested()) throw;
  }
}

Task<> servePage(const Context& context, const web::ConnectionFile& file, bool noOpen,
                 std::stop_token stop) {
  web::Site site(context.paths, context.settings, context.root);
  co_await async::finally(serveUntilStopped(context, site, file, noOpen, stop), site.shutdown());
}

}  // namespace

int runWeb(const Context& context, bool noOpen) {
  std::stop_source interrupted;
  const async::SignalWatch signals({SIGINT, SIGTERM, SIGHUP},
                                   [&](int) { interrupted.request_stop(); });
  web::ConnectionFile file(context.paths, context.root);
  const auto work = file.claim() ? servePage : launchPage;
  async::run(work(context, file, noOpen, interrupted.get_token()));
  return 0;
}

}  // namespace lockstep::cli
