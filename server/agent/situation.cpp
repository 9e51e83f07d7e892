#include "server/agent/situation.hpp"

#include <fmt/format.h>
#include <sys/utsname.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "base/text.hpp"
#include "server/agent/instructions.hpp"
#include "workspace/paths/git_layout.hpp"
#include "workspace/paths/small_file.hpp"

namespace lockstep::agent {

namespace {

constexpr size_t mostNamedGrants = 40;

std::string describeRoots(const std::vector<Path>& roots) {
  std::string text = fmt::format("The workspace is {}. Relative paths and commands start there.",
                                 roots.front().string());
  for (size_t index = 1; index < roots.size(); ++index)
    text += fmt::format(" {} is part of it too; use absolute paths for it.", roots[index].string());
  return text;
}

std::string describeDate() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  ::localtime_r(&now, &local);
  std::array<char, 16> date{};
  std::strftime(date.data(), date.size(), "%Y-%m-%d", &local);
  return fmt::format("Today is {}.", date.data());
}

std::string describeSystem() {
  utsname system{};
  ::uname(&system);
  return fmt::format("The system is {} on {}.", system.sysname, system.machine);
}

std::string describeBranch(const std::optional<workspace::GitLayout>& git) {
  constexpr std::string_view branchMark = "ref: refs/heads/";
  constexpr size_t longestName = 200;
  if (!git) return "It is not in a git repository.";
  const std::string top = fmt::format("The git repository's top is {}", git->workTree.string());
  const std::string head =
      workspace::readSmallFile(git->gitDir / "HEAD", workspace::LastLink::keep).value_or("");
  if (!head.starts_with(branchMark)) return top + ", with no branch checked out.";
  const std::string branch = firstLine(trim(head.substr(branchMark.size())), longestName);
  // With reftable, HEAD holds only this stand-in.
  if (branch == ".invalid") return top + ".";
  return fmt::format("{}, on the branch {}.", top, Json(branch).dump());
}

std::string describePaths(std::string_view verb, const std::vector<Path>& paths) {
  if (paths.empty()) return {};
  std::vector<std::string> names(paths.begin(), paths.end());
  names.resize(std::min(names.size(), mostNamedGrants));
  return fmt::format(" They may also {} {}.", verb, join(names, ", "));
}

std::string describeNetwork(const sandbox::Guarantees& has, const config::Settings& settings) {
  if (settings.sandbox.network.all) return " They have the network, with this machine's localhost.";
  const std::vector<std::string>& hosts = settings.sandbox.network.hosts;
  std::string text =
      hosts.empty() ? "" : fmt::format(" They may connect to {}.", join(hosts, ", "));
  if (has.sharedLoopback) return text + " They share a private loopback, for local servers.";
  if (has.grantsLoopback && std::ranges::find(hosts, "localhost") != hosts.end()) return text;
  return text + fmt::format(
                    " They have no loopback of their own: a local server, even one inside a test, "
                    "needs the permission `network: {}`.",
                    has.grantsLoopback ? R"(["localhost"])" : "true");
}

std::string describeSandbox(const commands::Status& status, const config::Settings& settings) {
  if (!status.available) return "Commands cannot run: there is no working sandbox.";
  if (status.unconfined()) return "The user has turned the sandbox off: commands are unconfined.";
  const events::SandboxStatus report = status.report();
  const bool ownTmp = report.backend != "landlock" && report.backend != "seatbelt";
  std::string text =
      fmt::format("The sandbox is {}. Commands may write the workspace and {}.", report.backend,
                  ownTmp ? "a private /tmp" : "$TMPDIR, but not /tmp");
  text += describePaths("read", settings.sandbox.read);
  text += describePaths("write", settings.sandbox.write);
  text += describeNetwork(status.guarantees, settings);
  text += status.guarantees.buffersVisible
              ? " They see the user's unsaved edits, and their changes reach those buffers."
              : " They see saved files only.";
  if (!status.guarantees.secretsHidden || !status.guarantees.gitProtected) {
    text += " Nothing here keeps them from secret files or .git, so take care that they keep out.";
  } else if (report.backend != "seatbelt") {
    text += " Secret files read as empty.";
  }
  return text;
}

/// `allowed` are the user's answers to approvals.
std::string describeGrants(const std::vector<std::string>& allowed,
                           const config::SandboxSettings& settings) {
  std::vector<std::string> grants = events::Permissions{.git = settings.git}.phrases();
  for (const std::vector<std::string>* more : {&settings.granted, &allowed}) {
    for (const std::string& grant : *more) {
      if (std::ranges::find(grants, grant) == grants.end()) grants.push_back(grant);
    }
  }
  // The others only spare the user a question; the model need not ask for them.
  std::erase_if(grants, [](const std::string& grant) {
    const bool forTool = grant.starts_with("use ") && grant.find(' ', 4) == std::string::npos;
    return forTool || grant.starts_with("run ") || grant == "edit files";
  });
  if (grants.empty()) return {};
  grants.resize(std::min(grants.size(), mostNamedGrants));
  return fmt::format(
      "The user has allowed commands to: {}. Name these in a command's `permissions` when it "
      "needs them, and it runs without a question.",
      join(grants, "; "));
}

std::string describeRole(const Session& session) {
  if (!session.delegation()) return {};
  return fmt::format(
      "You are a sub-agent: another agent gave you this task, and gets only your last message. Put "
      "all that it needs there, with paths and line numbers.{}",
      session.delegation()->readOnly
          ? ""
          : " You work in a draft, a private copy of the files, which that agent may then merge.");
}

}  // namespace

Task<Topics> topicsOfTurn(Session& session, std::stop_token stop) {
  // An instruction file may hold the key.
  co_await session.models().fetchKey(session.model(), stop);
  view::View& view = session.view();
  const Path root = view.root();
  const commands::Status sandbox = co_await view.commands.status();
  const policy::Grants* grants = co_await session.grants();
  std::optional<workspace::GitLayout> git;
  const std::string branch = co_await async::offload([&] {
    git = workspace::findGitLayout(root);
    return describeBranch(git);
  });
  Topics topics = {{"workspace", describeRoots(view.files.roots().paths())},
                   {"branch", branch},
                   {"date", describeDate()},
                   {"system", describeSystem()},
                   {"sandbox", describeSandbox(sandbox, session.settings())},
                   {"grants", describeGrants(grants->all(), session.settings().sandbox)},
                   {"role", describeRole(session)}};

  const Path top = git ? git->workTree : root;
  Topics files = co_await standingInstructions(session, top, stop);
  for (Topic& file : files) topics.push_back(std::move(file));
  std::string added = co_await session.hooks().beforeTurn(session, stop);
  topics.push_back({"extensions", std::move(added)});
  for (Topic& topic : topics) topic.text = session.redactor().redacted(std::move(topic.text));
  co_return topics;
}

Topic topicOfMode(const Session& session) {
  if (session.delegation() && session.delegation()->readOnly)
    return {"mode", "You are read-only: no tool or command of yours can write."};
  switch (session.mode()) {
    case config::Mode::ask:
      return {"mode",
              "The user approves each edit and command, and may accept only part of a patch."};
    case config::Mode::plan:
      return {"mode",
              "This is plan mode: nothing can be written. Investigate, then propose a plan."};
    case config::Mode::automatic: break;
  }
  return {"mode", "This is auto mode: you may edit files and run commands without asking."};
}

}  // namespace lockstep::agent
