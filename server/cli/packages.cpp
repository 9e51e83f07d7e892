#include "server/cli/packages.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/async/loop.hpp"
#include "base/failure.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "sandbox/private_folder.hpp"
#include "server/config/team.hpp"
#include "server/extensions/foreign_text.hpp"
#include "server/extensions/library/library.hpp"
#include "server/extensions/packages/store.hpp"
#include "server/front/terminal/terminal.hpp"
#include "server/policy/team.hpp"

namespace lockstep::cli {
namespace {

using extensions::Package;
using extensions::ProgramSpec;

std::string_view whatHookAllows(std::string_view hook) {
  if (hook == "before_turn") return "add to the model's instructions";
  return hook == "tool_call" ? "deny tool calls, or make them ask" : "redact tool results";
}

/// All that the extension can do, as phrases.
std::vector<std::string> allowancesOf(const ProgramSpec& spec) {
  std::vector<std::string> all = {
      spec.writesWorkspace ? "read and write the workspace, but for its secrets and protected paths"
                           : "read the workspace, but for its secrets",
      "see prompts, replies, tool calls and results",
      "add tools, which ask before they run; hide tools; show notices and questions"};
  for (const std::string& hook : spec.hooks.value_or(std::vector<std::string>())) {
    all.emplace_back(whatHookAllows(hook));
  }
  for (const std::string& tool : spec.overrides) all.push_back("replace the tool " + tool);
  for (std::string& phrase : spec.permissions.phrases()) all.push_back(std::move(phrase));
  return all;
}

extensions::Library libraryOf(const Package& package) {
  return extensions::Library::read({{package.folder}}, {});
}

void showPackage(terminal::Terminal& out, const Package& package) {
  // Whole, so that nothing that is granted goes unseen.
  const auto show = [&](const std::string& indent, const std::string& text, terminal::Style style) {
    out.line(indent + extensions::plainLine(text, text.size()), style);
  };
  show("", package.description.empty() ? package.name : package.name + ": " + package.description,
       terminal::Style::bold);
  show("  ",
       fmt::format("from {}{}{}, commit {}", package.source, package.ref.empty() ? "" : "@",
                   package.ref, package.commit),
       terminal::Style::dim);
  for (const ProgramSpec& spec : package.programs()) {
    std::string command;
    for (const auto& [name, value] : spec.env) command += fmt::format("{}={} ", name, value);
    show("  ",
         fmt::format("extension {} runs `{}{}` in the sandbox, and may:", spec.name, command,
                     join(spec.argv, " ")),
         terminal::Style::plain);
    for (const std::string& phrase : allowancesOf(spec))
      show("    - ", phrase, terminal::Style::yellow);
  }
  const extensions::Library library = libraryOf(package);
  for (const extensions::Skill& skill : library.skills) {
    show("  ", fmt::format("skill {}: {}", skill.name, skill.description), terminal::Style::plain);
  }
  for (const extensions::PromptTemplate& prompt : library.prompts) {
    show("  ", fmt::format("prompt /{}: {}", prompt.name, prompt.description),
         terminal::Style::plain);
  }
  for (const std::string& warning : library.warnings) show("  ", warning, terminal::Style::yellow);
}

void requireInstallable(const Package& package, const extensions::PackageStore& store,
                        const config::TeamPolicy& team) {
  const std::vector<ProgramSpec> programs = package.programs();
  const extensions::Library library = libraryOf(package);
  if (programs.empty() && library.skills.empty() && library.prompts.empty()) {
    throw Failure(
        Fault::invalidArguments,
        fmt::format("{} is not a package: it has no skills/NAME/SKILL.md, no prompts/NAME.md "
                    "and no extensions in {}. {}",
                    package.source, extensions::manifestName, join(library.warnings, " ")));
  }
  for (const ProgramSpec& spec : programs) {
    if (!team.extensions)
      throw Failure(Fault::denied, config::teamRefusal(team, "turns extensions off"));
    if (const auto objection = policy::teamObjection(team, spec.permissions)) {
      throw Failure(Fault::denied, *objection);
    }
  }
  const std::vector<std::string> names = store.names();
  if (std::find(names.begin(), names.end(), package.name) == names.end()) return;
  if (const std::string other = store.load(package.name).source; other != package.source) {
    throw Failure(Fault::exists,
                  fmt::format("A package named {} is installed from {}. Run `lockstep "
                              "remove {}` first.",
                              package.name, other, package.name));
  }
}

Task<extensions::Fetched> fetchUntilInterrupted(const Context& context, extensions::Source source,
                                                Path scratch) {
  std::stop_source interrupted;
  const std::vector<int> signals = {SIGINT, SIGTERM, SIGHUP};
  const async::SignalWatch watch(signals, [&](int /*signal*/) { interrupted.request_stop(); });
  std::vector<Path> untrusted = context.settings.sandbox.write;
  // This command needs no workspace, and is often run in the home folder or above the system's.
  if (!isWithin(context.paths.home, context.root)) untrusted.push_back(context.root);
  co_return co_await extensions::fetchPackage(source, scratch, untrusted, interrupted.get_token());
}

bool userAgreesToInstall(terminal::Terminal& out) {
  if (::isatty(STDIN_FILENO) != 1) {
    terminal::Terminal(stderr).line(
        "Nothing was installed. To agree to the above, run this again with --yes.");
    return false;
  }
  return terminal::askYesNo(out, "Install it?");
}

}  // namespace

int runInstall(const Context& context, const std::string& source, bool confirmed) {
  context.settings.requireValid();
  const config::TeamPolicy& team = context.settings.team;
  if (!team.packages) throw Failure(Fault::denied, config::teamRefusal(team, "turns packages off"));
  const extensions::Source from = extensions::Source::parse(source);
  if (!from.remote().empty()) config::requireUrl(team, from.remote());

  // Git makes files in the state folder, where all is for the owner only.
  ::umask(S_IRWXG | S_IRWXO);
  const extensions::PackageStore store(context.paths);
  const Path scratch = store.makeScratch();
  const ScopeExit tidy([&] { sandbox::removeTree(scratch); });
  const extensions::Fetched fetched = async::run(fetchUntilInterrupted(context, from, scratch));
  const Package package = Package::inspect(from, fetched);
  requireInstallable(package, store, team);

  terminal::Terminal out(stdout);
  showPackage(out, package);
  if (!fetched.leftOut.empty()) {
    out.line("  submodules and links, left out: " +
             extensions::plainLine(join(fetched.leftOut, ", "), 500));
  }
  if (!confirmed && !userAgreesToInstall(out)) return 1;
  store.add(package);
  out.line(fmt::format("Installed {}. Restart Lockstep in your editor.", package.name));
  return 0;
}

int runPackages(const Context& context, bool json) {
  const extensions::PackageStore store(context.paths);
  terminal::Terminal out(stdout);
  terminal::Terminal errors(stderr);
  Json listed = Json::array();
  int code = 0;
  for (const std::string& name : store.names()) {
    try {
      const Package package = store.load(name);
      listed.push(package.toJson());
      if (!json) showPackage(out, package);
    } catch (const Failure& failure) {
      errors.line(failure.what(), terminal::Style::red);
      code = 1;
    }
  }
  if (json) fmt::print("{}\n", Json{{"packages", listed}}.dumpIndented());
  if (!json && code == 0 && listed.items().empty()) errors.line("No package is installed.");
  const config::TeamPolicy& team = context.settings.team;
  if (!team.packages)
    errors.line(config::teamRefusal(team, "turns packages off"), terminal::Style::yellow);
  return code;
}

int runRemove(const Context& context, const std::string& name) {
  extensions::PackageStore(context.paths).remove(name);
  terminal::Terminal(stdout).line(
      fmt::format("Removed {}. Restart Lockstep in your editor.", name));
  return 0;
}

}  // namespace lockstep::cli
