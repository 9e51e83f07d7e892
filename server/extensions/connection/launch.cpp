#include "server/extensions/connection/launch.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/digest.hpp"
#include "base/text.hpp"
#include "sandbox/layout.hpp"
#include "server/commands/commands.hpp"
#include "server/config/decode.hpp"
#include "server/edits/files.hpp"
#include "server/policy/team.hpp"

namespace lockstep::extensions {
namespace {

/// What must be readable for the file to run: its virtual environment, the `node_modules` that it
/// lies in, or itself.
Path installationOf(const Path& file) {
  std::error_code error;
  const Path prefix = file.parent_path().parent_path();
  if (exists(prefix / "pyvenv.cfg", error)) return canonical(prefix, error);
  const size_t modules = file.native().find("/node_modules/");
  if (modules == std::string::npos) return canonical(file, error);
  return canonical(Path(file.native().substr(0, modules)) / "node_modules", error);
}

/// The command and its first argument that is not an option, where they name files that the sandbox
/// would not show. A command could have chosen where a path through the workspace leads.
std::vector<Path> codeNamedBy(const std::vector<std::string>& argv, const Services& services) {
  std::vector<Path> named = {argv.front()};
  const auto isOption = [](const std::string& word) { return word.starts_with('-'); };
  const auto script = std::find_if_not(argv.begin() + 1, argv.end(), isOption);
  if (script != argv.end()) named.emplace_back(*script);

  std::vector<Path> code;
  for (const Path& file : named) {
    std::error_code error;
    if (!file.is_absolute() || !is_regular_file(file, error)) continue;
    if (services.files.untrusted().reach(file)) continue;
    const Path installed = installationOf(file);
    const bool hidden =
        installed.empty() || isWithin(services.paths.home, installed) ||
        isWithin(installed, services.paths.state) ||
        installed == services.paths.config / "config.json" ||
        services.files.locator.sensitive().covers(installed.relative_path().native());
    const bool shown = sandbox::SystemFolders::get().contain(installed) &&
                       !isWithin(installed, services.paths.home);
    if (!hidden && !shown) code.push_back(installed);
  }
  return code;
}

}  // namespace

Task<std::unique_ptr<sandbox::Process>> launchProgram(const ProgramSpec& spec,
                                                      const Services& services,
                                                      std::stop_token stop) {
  if (const auto objection = policy::teamObjection(services.settings.team, spec.permissions)) {
    throw Failure(Fault::denied, *objection);
  }
  commands::Service service;
  service.name = spec.toolPrefix() + digestOf(spec.name).substr(0, 8);
  service.argv = spec.argv;
  service.environment = spec.env;
  service.permissions = spec.permissions;
  service.workspaceWritable = spec.writesWorkspace;
  // A package gets only what its user was shown.
  service.code =
      spec.package.empty() ? codeNamedBy(spec.argv, services) : std::vector{spec.package};
  service.cwd = spec.package;
  const std::vector<Path>& roots = services.files.roots().paths();
  if (!spec.cwd.empty() && !roots.empty()) {
    const Path& base = spec.package.empty() ? roots.front() : spec.package;
    service.cwd = config::resolveSettingPath(spec.cwd, services.paths, base);
  }
  co_return co_await services.commands.startService(std::move(service), std::move(stop));
}

}  // namespace lockstep::extensions
