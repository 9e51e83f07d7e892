#include "server/cli/proxy.hpp"

#include <fmt/format.h>

#include <csignal>
#include <cstdio>

#include "server/model/key_proxy.hpp"
#include "server/secrets/memory.hpp"

namespace lockstep::cli {

int runProxy(const Context& context) {
  context.settings.requireValid();
  secrets::keepMemoryPrivate();
  std::vector<Path> untrusted = context.settings.sandbox.write;
  if (!isWithin(context.paths.home, context.root)) untrusted.push_back(context.root);
  model::KeyProxy proxy(context.settings, context.paths, untrusted);
  std::stop_source interrupted;
  const async::SignalWatch signals({SIGINT, SIGTERM, SIGHUP},
                                   [&](int) { interrupted.request_stop(); });
  fmt::print("Listening at {}. Servers use it when their settings have \"keyProxy\": true.\n",
             model::keyProxySocket(context.paths).string());
  std::fflush(stdout);
  async::run(proxy.serve(interrupted.get_token()));
  return 0;
}

}  // namespace lockstep::cli
