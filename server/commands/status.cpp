#include "server/commands/status.hpp"

namespace lockstep::commands {

events::SandboxStatus Status::report() const {
  return {available, backend, {guarantees},   guarantees.sharedLoopback, guarantees.fileNotices,
          reason,    fix,     limits.enforced};
}

std::vector<config::Check> Status::checks() const {
  using Level = config::Check::Status;
  if (!available) return {{"sandbox", Level::fault, "No command can run. " + reason, fix}};
  const std::string detail = reason.empty() ? backend : backend + ". " + reason;
  return {{"sandbox", gap || warning || !limits.shortfall.empty() ? Level::warning : Level::ok,
           detail, fix}};
}

}  // namespace lockstep::commands
