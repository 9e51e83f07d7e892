#include "server/cli/workspace_commands.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "base/digest.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"
#include "server/cli/session_choice.hpp"
#include "server/config/mcp_file.hpp"
#include "server/config/trust.hpp"
#include "server/front/drafts.hpp"
#include "server/front/terminal/terminal.hpp"
#include "server/journal/catalog.hpp"

namespace lockstep::cli {

int runSessions(const Context& context) {
  const std::vector<journal::Summary> sessions = sessionsAround(context.paths);
  if (sessions.empty()) terminal::Terminal(stderr).line("This folder has no sessions yet.");
  terminal::Terminal out(stdout);
  for (const journal::Summary& session : sessions) {
    const std::string place =
        session.root == context.root
            ? ""
            : fmt::format("  (in {})", session.root.lexically_relative(context.root).string());
    const std::string kind = front::kindOf(session.draft, session.isSubagent);
    out.line(fmt::format("{}  {}  {}{}{}", session.sessionId, session.updatedAt,
                         firstLine(session.title, 100),
                         kind.empty() ? "" : fmt::format("  ({})", kind), place));
  }
  return 0;
}

int runTrust(const Context& context, bool confirmed, bool revoke) {
  terminal::Terminal out(stdout);
  const Path file = config::projectSettingsFile(context.root);
  const Path mcpFile = config::projectMcpFile(context.root);
  if (revoke) {
    config::distrust(context.paths, context.root);
    out.line(fmt::format("{} can only tighten the settings again.", file.string()));
    return 0;
  }
  const std::optional<std::string> bytes = readFileIfPresent(file);
  std::vector<std::string> warnings;
  const std::optional<std::string> servers = config::readMcpFile(mcpFile, warnings);
  if (servers) config::parseMcpFile(*servers, mcpFile, warnings);
  if (!bytes && !servers) {
    throw Failure(Fault::notFound,
                  fmt::format("There is no {} to trust, and no usable {}. Run this in the folder "
                              "that your editor opens.",
                              file.string(), mcpFile.filename().string()));
  }
  context.settings.requireValid();
  std::vector<std::string> digests;
  const auto show = [&](const Path& path, const std::string& text) {
    out.line(path.string(), terminal::Style::bold);
    out.write(text);
    digests.push_back(digestOf(text));
  };
  if (bytes) show(file, *bytes);
  if (servers) show(mcpFile, *servers);
  for (const std::string& warning : warnings) out.line(warning, terminal::Style::yellow);
  out.line(
      "\nOnce trusted, it can loosen the sandbox, choose where your code and keys are sent, "
      "and start programs.",
      terminal::Style::yellow);
  if (!confirmed && ::isatty(STDIN_FILENO) == 1 && !terminal::askYesNo(out, "Trust it?")) return 1;
  config::trust(context.paths, context.root, bytes, servers);
  out.line(fmt::format("Trusted, as long as {} {}.",
                       digests.size() == 1 ? "its digest is" : "their digests are",
                       join(digests, " and ")));
  return 0;
}

}  // namespace lockstep::cli
