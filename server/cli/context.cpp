#include "server/cli/context.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "server/config/load.hpp"

namespace lockstep::cli {

Context Context::load(bool quiet) { return loadFor(std::filesystem::current_path(), quiet); }

Context Context::loadFor(const Path& root, bool quiet) {
  Context context{config::Paths::fromEnvironment(), root};
  context.settings = config::loadSettings(context.paths, context.root);
  if (quiet) return context;
  for (const std::string& warning : context.settings.warnings) {
    fmt::print(stderr, "lockstep: warning: {}\n", printable(warning));
  }
  return context;
}

}  // namespace lockstep::cli
