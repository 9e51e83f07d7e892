#include "server/commands/hints.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "server/commands/hint_words.hpp"
#include "server/commands/network_hints.hpp"
#include "server/commands/path_hints.hpp"
#include "server/secrets/values.hpp"
#include "workspace/paths/small_file.hpp"

namespace lockstep::commands {

namespace {

/// The model may know which variables a dotenv file sets.
std::string describeHidden(const Path& file, const workspace::Roots& roots) {
  constexpr size_t mostNames = 40;
  std::vector<std::string> names;
  if (mentions(asciiLower(file.filename().native()), {".env"})) {
    names = secrets::variableNames(
        workspace::readSmallFile(file, workspace::LastLink::keep).value_or(""));
  }
  names.resize(std::min(names.size(), mostNames));
  return roots.nameOf(file) + (names.empty() ? "" : " (which sets " + join(names, ", ") + ")");
}

std::optional<Hint> hintFor(const Attempt& attempt, const PathFindings& found) {
  Hint hint{.permissions = found.wanted};
  if (hint.permissions.empty()) {
    if (attempt.plan.policy.rootsWritable ||
        !mentions(attempt.output, {"Read-only file system", "Permission denied"})) {
      return std::nullopt;
    }
    hint.text = "The workspace is read-only in plan mode.";
    return hint;
  }
  std::string cause = attempt.failed
                          ? "The sandbox probably caused this failure."
                          : "The sandbox refused part of this, whatever its exit code says.";
  if (!found.hiddenFiles.empty()) {
    std::vector<std::string> files;
    files.reserve(found.hiddenFiles.size());
    for (const Path& file : found.hiddenFiles) {
      files.push_back(describeHidden(file, attempt.roots));
    }
    const bool onlyThose = hint.permissions.phrases().size() == files.size();
    cause = fmt::format("{}The sandbox hid the secrets in {} from it.",
                        onlyThose ? "" : cause + " ", join(files, ", "));
  }
  if (!hint.permissions.hostPorts.empty()) {
    cause = "The sandbox has a loopback of its own, so the user's servers are out of reach.";
  }
  if (!attempt.refusedHosts.empty()) {
    const bool onlyThose = hint.permissions.phrases().size() == attempt.refusedHosts.size();
    cause = fmt::format("{}The sandbox refused connections to {}.", onlyThose ? "" : cause + " ",
                        join(attempt.refusedHosts, ", "));
  }
  hint.text = fmt::format(
      "{} If the task needs it, run the command again and add to its \"permissions\": {}", cause,
      hint.permissions.toJson().dump());
  return hint;
}

/// The withheld variables that it expands, or that a program complains of.
std::vector<std::string> missedVariables(const Attempt& attempt, const policy::Script& script) {
  std::vector<std::string> names;
  const bool runsPrograms = !onlyShows(script);
  for (const std::string& name : attempt.plan.secretVariables) {
    if (name.empty() || mentions(attempt.command, {name + '='})) continue;
    const bool expands = mentions(attempt.command, {'$' + name, "${" + name});
    if (((expands || runsPrograms) && mentionsWord(attempt.command, {name})) ||
        (runsPrograms && mentionsWord(attempt.output, {name}))) {
      suggest(names, name);
    }
  }
  return names;
}

std::vector<std::string> notesFor(const Attempt& attempt, const policy::Script& script,
                                  const PathFindings& found) {
  std::vector<std::string> notes;
  if (!found.strayWrites.empty()) {
    notes.push_back(fmt::format(
        "It wrote {} in the sandbox's private home folder, so the user will not find that there. "
        "To change the user's own, name a folder or file that exists in the `write` permission.",
        join(found.strayWrites, ", ")));
  }
  if (const std::vector<std::string> names = missedVariables(attempt, script); !names.empty()) {
    notes.push_back(fmt::format(
        "The sandbox withheld these variables of the user's, which hold secrets: {}. The user "
        "can let any but a provider's key through with the setting sandbox.passEnv.",
        join(names, ", ")));
  }
  if (attempt.plan.guarantees.writesConfined && !onlyShows(script) &&
      mentions(attempt.output,
               {"No usable sandbox!", "Failed to move to new namespace", "unshare failed",
                "create new namespace", "create a new namespace", "cannot clone: Operation not"})) {
    notes.emplace_back(
        "A command cannot start a sandbox or a container of its own. Chromium runs with "
        "--no-sandbox.");
  }
  const bool explained = found.wanted.hostNetwork || !found.wanted.hosts.empty();
  if (attempt.foundNoRoute && attempt.plan.guarantees.networkBlocked && !explained) {
    notes.emplace_back(attempt.hasProxy
                           ? "The sandbox refused a connection that did not use HTTPS_PROXY."
                           : "The sandbox refused an attempt to reach the network. If the task "
                             "needs it, name the hosts in the `network` permission.");
  }
  return notes;
}

}  // namespace

Explanation explain(const Attempt& attempt) {
  const policy::Script script = policy::parseShell(attempt.command);
  PathFindings found = examinePaths(attempt);
  addNetworkWants(attempt, script, found.wanted);
  return {hintFor(attempt, found), notesFor(attempt, script, found)};
}

}  // namespace lockstep::commands
