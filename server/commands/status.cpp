#include "server/commands/status.hpp"

namespace lockstep::commands {

Json guaranteesJson(const sandbox::Guarantees& guarantees) {
  return {
      {"writesConfined", guarantees.writesConfined},  {"homeHidden", guarantees.homeHidden},
      {"secretsHidden", guarantees.secretsHidden},    {"gitProtected", guarantees.gitProtected},
      {"networkBlocked", guarantees.networkBlocked},  {"buffersVisible", guarantees.buffersVisible},
      {"processesReaped", guarantees.processesReaped}};
}

Json Status::toJson() const {
  Json json{{"available", available},
            {"backend", backend},
            {"guarantees", guaranteesJson(guarantees)},
            {"sharedLoopback", guarantees.sharedLoopback}};
  if (!reason.empty()) json.set("reason", reason);
  if (!fix.empty()) json.set("fix", fix);
  return json;
}

std::vector<config::Check> Status::checks() const {
  using Level = config::Check::Status;
  if (!available) return {{"sandbox", Level::fault, "No command can run. " + reason, fix}};
  const std::string detail = reason.empty() ? backend : backend + ". " + reason;
  return {{"sandbox", gap || warning ? Level::warning : Level::ok, detail, fix}};
}

}  // namespace lockstep::commands
