#include "server/cli/far.hpp"

#include <fmt/format.h>

#include "base/failure.hpp"
#include "server/config/paths.hpp"
#include "server/far/route.hpp"
#include "server/far/visit.hpp"
#include "server/front/lsp/server.hpp"
#include "server/front/standard_streams.hpp"

namespace lockstep::cli {

int runFar(std::span<const char* const> words) {
  if (words.empty()) {
    fmt::print("{}\n", far::greeting());
    return 0;
  }
  if (words.size() != 2 || std::string_view(words[0]) != "serve")
    throw Failure(Fault::invalidArguments, "--far is for Lockstep's own use. See `serve --via`.");
  front::ProtocolStreams streams = front::ProtocolStreams::take();
  far::Visit visit(config::Paths::fromEnvironment().state, words[1], std::move(streams.input),
                   std::move(streams.output));
  return async::run(lsp::serve(visit.link()));
}

}  // namespace lockstep::cli
