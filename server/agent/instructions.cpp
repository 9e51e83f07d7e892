#include "server/agent/instructions.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "server/call/hooks.hpp"
#include "server/edits/files.hpp"
#include "server/secrets/redactor.hpp"

namespace lockstep::embedded {
std::string_view systemPrompt();
}

namespace lockstep::agent {
namespace {

constexpr std::string_view instructionsName = "AGENTS.md";
constexpr size_t longestInstructions = size_t{64} << 10;

/// Read as `read_file` would, so a link to a secret or out of the workspace gives nothing.
Task<std::string> readInstructions(Session& session, Path file, std::stop_token stop) {
  if (::access(file.c_str(), F_OK) != 0) co_return std::string();
  try {
    const events::Excerpt excerpt =
        co_await session.view().files.reader.excerpt(file, std::nullopt, stop);
    const std::string_view whole = excerpt.text;
    std::string text(utf8Prefix(whole, longestInstructions));
    if (excerpt.truncated || text.size() < whole.size()) {
      text += "\n[Cut off here. Use read_file for the rest.]";
    }
    co_return text;
  } catch (const Cancelled&) {
    throw;
  } catch (const Failure& failure) {
    session.notice(call::Level::warning,
                   fmt::format("{} was left out. {}", file.string(), failure.what()));
    co_return std::string();
  }
}

}  // namespace

Task<std::string> turnInstructions(Session& session, std::stop_token stop) {
  std::string text(embedded::systemPrompt());
  text += fmt::format("\nThe workspace is {}. Relative paths and commands start there.\n",
                      session.view().root().string());
  const std::vector<Path> roots = session.view().files.roots().paths();
  for (const Path& root : roots) {
    if (root != roots.front()) {
      text += fmt::format("{} is part of it too; use absolute paths for it.\n", root.string());
    }
    const Path file = root / instructionsName;
    const std::string instructions = co_await readInstructions(session, file, stop);
    if (instructions.empty()) continue;
    text +=
        fmt::format("\nThe project's instructions, from {}:\n\n{}\n", file.string(), instructions);
  }
  const std::string added = co_await session.hooks().beforeTurn(session, stop);
  if (!added.empty()) text += "\n" + added + "\n";
  co_return session.redactor().redacted(std::move(text));
}

std::string_view modeInstructions(config::Mode mode) {
  switch (mode) {
    case config::Mode::ask:
      return "\nThe user approves each edit and command, and may accept only part of a patch.\n";
    case config::Mode::plan:
      return "\nThis is plan mode: nothing can be written. Investigate, then propose a plan.\n";
    case config::Mode::automatic: break;
  }
  return {};
}

Task<> addNestedInstructions(Session& session, const Conversation& conversation,
                             std::vector<std::string> paths, std::stop_token stop) {
  const workspace::Roots roots = session.view().files.roots();
  const auto isRoot = [&](const Path& folder) {
    return std::find(roots.paths().begin(), roots.paths().end(), folder) != roots.paths().end();
  };
  // Sorted, so that an outer folder's instructions come before an inner one's.
  std::set<Path> folders;
  for (const std::string& path : paths) {
    Path folder = (session.view().root() / path).lexically_normal().parent_path();
    for (; roots.locate(folder) && !isRoot(folder); folder = folder.parent_path()) {
      folders.insert(folder);
    }
  }
  for (const Path& folder : folders) {
    const std::string name = roots.nameOf(folder / instructionsName);
    if (conversation.hasInstructions(name)) continue;
    const std::string text = co_await readInstructions(session, folder / instructionsName, stop);
    if (!text.empty()) session.record(events::ContextAdded{name, text});
  }
}

}  // namespace lockstep::agent
