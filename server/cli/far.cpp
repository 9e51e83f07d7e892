#include "server/cli/far.hpp"

#include <fmt/format.h>

#include "base/failure.hpp"
#include "server/config/paths.hpp"
#include "server/far/route.hpp"
#include "server/far/visit.hpp"
#include "server/front/lsp/server.hpp"
#include "server/front/standard_streams.hpp"
#include "server/targets/wire.hpp"
#include "server/targets/worker.hpp"

namespace lockstep::cli {

int runFar(std::span<const char* const> words) {
  if (words.empty()) {
    fmt::print("{}\n", far::greeting());
    return 0;
  }
  const std::string_view role = words[0];
  if (words.size() != 2 || (role != "serve" && role != targets::workerRole))
    throw Failure(Fault::invalidArguments, "--far is for Lockstep's own use. See `serve --via`.");
  front::ProtocolStreams streams = front::ProtocolStreams::take();
  far::Visit visit(config::Paths::fromEnvironment().state, words[1], std::move(streams.input),
                   std::move(streams.output));
  if (role == targets::workerRole) return targets::runWorker(visit.link());
  return async::run(lsp::serve(visit.link()));
}

}  // namespace lockstep::cli
