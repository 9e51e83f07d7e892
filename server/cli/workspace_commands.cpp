#include "server/cli/workspace_commands.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "base/digest.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"
#include "server/config/trust.hpp"
#include "server/front/terminal/terminal.hpp"
#include "server/journal/catalog.hpp"

namespace lockstep::cli {

int runSessions(const Context& context) {
  const std::vector<journal::Summary> sessions = journal::listSessions(context.paths, context.root);
  if (sessions.empty()) terminal::Terminal(stderr).line("This folder has no sessions yet.");
  terminal::Terminal out(stdout);
  for (const journal::Summary& session : sessions) {
    out.line(fmt::format("{}  {}  {}", session.sessionId, session.updatedAt,
                         firstLine(session.title, 100)));
  }
  return 0;
}

int runTrust(const Context& context, bool confirmed, bool revoke) {
  terminal::Terminal out(stdout);
  const Path file = config::projectSettingsFile(context.root);
  if (revoke) {
    config::distrust(context.paths, context.root);
    out.line(fmt::format("{} can only tighten the settings again.", file.string()));
    return 0;
  }
  const std::optional<std::string> bytes = readFileIfPresent(file);
  if (!bytes) {
    throw Failure(Fault::notFound,
                  fmt::format("There is no {} to trust. Run this in the folder that "
                              "your editor opens.",
                              file.string()));
  }
  context.settings.requireValid();
  out.line(file.string(), terminal::Style::bold);
  out.write(*bytes);
  out.line(
      "\nOnce trusted, it can loosen the sandbox, choose where your code and keys are sent, "
      "and start programs.",
      terminal::Style::yellow);
  if (!confirmed && ::isatty(STDIN_FILENO) == 1) {
    out.write("Trust it? [y/N] ", terminal::Style::yellow);
    const int answer = std::getchar();
    out.markLineEnded();
    if (answer != 'y' && answer != 'Y') return 1;
  }
  config::trust(context.paths, context.root, *bytes);
  out.line(fmt::format("Trusted, as long as its digest is {}. Restart Lockstep in your editor.",
                       digestOf(*bytes)));
  return 0;
}

}  // namespace lockstep::cli
