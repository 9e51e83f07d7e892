#include "server/targets/checks.hpp"

#include <fmt/format.h>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "server/far/route.hpp"
#include "server/targets/target.hpp"

namespace lockstep::targets {
namespace {

config::Check checkTarget(const config::Settings& settings, const std::string& name,
                          const sandbox::UntrustedFolders& untrusted) {
  config::Check check{"target " + printable(name), config::Check::Status::fault};
  try {
    const Target target = Target::named(settings, name);
    const std::string program = target.cluster ? "kubectl" : far::splitCommand(target.via).at(0);
    if (const std::optional<Path> found = sandbox::findHostProgram(program, untrusted)) {
      check.status = config::Check::Status::ok;
      check.detail = fmt::format("It uses {}. No connection was tried.", found->string());
    } else {
      check.detail = fmt::format(
          "There is no {} on PATH (one inside the workspace does not count).", printable(program));
      check.fix = "Install it, or take the target out of `targets`.";
    }
  } catch (const Failure& failure) {
    check.detail = failure.what();
    check.fix = "Mend it in `targets`.";
  }
  return check;
}

}  // namespace

std::vector<config::Check> checkTargets(const config::Settings& settings,
                                        const sandbox::UntrustedFolders& untrusted) {
  const auto& all = settings.values["targets"].members();
  std::vector<config::Check> checks;
  checks.reserve(all.size());
  for (const Json::Member& one : all) checks.push_back(checkTarget(settings, one.key, untrusted));
  return checks;
}

}  // namespace lockstep::targets
