#include "server/config/caps.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "protocol/json_reader.hpp"
#include "protocol/schema.hpp"
#include "sandbox/backends.hpp"
#include "server/config/decode.hpp"
#include "server/config/lent.hpp"
#include "server/config/team.hpp"

namespace lockstep::embedded {
std::string_view teamPolicySchema();
}

namespace lockstep::config {
namespace {

/// A broken link to the file or its folder is an error: a policy was meant to be there.
bool hasPolicy(const Path& file) {
  struct stat status{};
  const Path folder = file.parent_path();
  if (::lstat(folder.c_str(), &status) != 0) return errno != ENOENT;
  if (::stat(folder.c_str(), &status) != 0) return true;
  return ::lstat(file.c_str(), &status) == 0 || errno != ENOENT;
}

/// An unknown key is a fault here: a misspelt one would quietly allow what it meant to forbid.
Json readPolicy(const Path& file) {
  const std::optional<std::string> bytes = readFileIfPresent(file);
  if (!bytes) throw Failure(Fault::notFound, "It leads nowhere");
  std::string_view text = *bytes;
  if (text.starts_with(utf8Bom)) text.remove_prefix(utf8Bom.size());
  Json policy = Json::parse(text, Json::Dialect::relaxed);
  const auto issues = protocol::checkSchema(Json::parse(embedded::teamPolicySchema()), policy);
  if (!issues.empty()) throw Failure(Fault::invalidArguments, issues.front().message);
  return policy;
}

std::optional<std::vector<std::string>> allowedList(const JsonReader& list) {
  if (!list.present()) return std::nullopt;
  return list.optionalTexts();
}

TeamPolicy decodePolicy(const JsonReader& policy, const Path& file) {
  TeamPolicy team{.file = file,
                  .providers = allowedList(policy["allowedProviders"]),
                  .hosts = allowedList(policy["allowedHosts"]),
                  .modes = allowedList(policy["allowedModes"]),
                  .targets = allowedList(policy["allowedTargets"]),
                  .mcp = policy["mcp"].booleanOr(true),
                  .extensions = policy["extensions"].booleanOr(true),
                  .packages = policy["packages"].booleanOr(true),
                  .unaskedGit = policy["git"].booleanOr(true)};
  for (const JsonReader& rule : policy["rules"].optionalItems()) {
    if (rule["decision"].text() != "deny") continue;
    team.denyRules.push_back({rule["tool"].text(), rule["match"].optionalText(), Decision::deny});
  }
  return team;
}

TeamPolicy policyThatAllowsNothing(const Path& file) {
  TeamPolicy team{.file = file, .mcp = false, .extensions = false, .packages = false};
  team.providers.emplace();
  team.hosts.emplace();
  team.targets.emplace();
  team.denyRules.push_back({"*", std::nullopt, Decision::deny});
  return team;
}

/// The backends that the setting would try, with `auto` spelled out.
std::vector<std::string> backendsMeant(const Json& setting) {
  std::vector<std::string> names;
  for (const Json& one : setting.isArray() ? setting.items() : Json::Array(1, setting)) {
    const bool automatic = one.isNull() || one == "auto";
    const std::vector<std::string> meant =
        automatic ? sandbox::automaticBackends() : std::vector{one.text()};
    names.insert(names.end(), meant.begin(), meant.end());
  }
  return names;
}

class Caps {
 public:
  Caps(Settings& settings, const Json& policy)
      : settings_(settings), team_(settings.team), policy_(policy) {}

  void apply() {
    capBackends();
    capNetwork();
    capLimits();
    if (!team_.unaskedGit && valueAt("sandbox.git") == true) overrule("sandbox.git", false);
    capStartingMode();
    capCost();
    capTargets();
    forceRules();
    if (!team_.mcp && !valueAt("mcpServers").isNull()) overrule("mcpServers", Json::object());
    if (!team_.extensions && !valueAt("extensions").isNull())
      overrule("extensions", Json::object());
    // Shown by `doctor` among the settings.
    for (const auto& [name, value] : policy_.members()) {
      settings_.values.edit("teamPolicy").set(name, value);
      settings_.origins["teamPolicy." + name] = team_.file;
    }
  }

 private:
  const Json& valueAt(std::string_view key) const {
    const Json* value = &settings_.values;
    for (const std::string_view name : split(key, '.')) value = &(*value)[name];
    return *value;
  }

  void replace(const std::string& key, Json value) {
    Json* target = &settings_.values;
    for (const std::string_view name : split(key, '.')) target = &target->edit(name);
    *target = std::move(value);
    settings_.origins[key] = team_.file;
  }

  void overrule(const std::string& key, Json value) {
    if (valueAt(key) == value) return;
    if (!valueAt(key).isNull()) {
      settings_.warnings.push_back(teamRefusal(
          team_, value.isObject() ? fmt::format("turns `{}` off", key)
                                  : fmt::format("holds `{}` to {}", key, value.dump())));
    }
    replace(key, std::move(value));
  }

  void capBackends() {
    const std::vector<std::string> allowed = JsonReader(policy_)["allowedBackends"].optionalTexts();
    const auto forbidden = [&](const std::string& name) {
      // With no sandbox, nothing would hold a command to the hosts.
      if (allowed.empty()) return team_.hosts && name == "none";
      return std::find(allowed.begin(), allowed.end(), name) == allowed.end();
    };
    const Json& setting = valueAt("sandbox.backend");
    std::vector<std::string> wanted = backendsMeant(setting);
    if (std::erase_if(wanted, forbidden) == 0) return;
    if (wanted.empty()) {
      wanted = allowed.empty() ? std::vector<std::string>{"auto"} : allowed;
      // This backend is no fallback, unless the policy allows no other.
      if (wanted.size() > 1) std::erase(wanted, "none");
    }
    if (setting == "auto") {
      replace("sandbox.backend", wanted);
    } else {
      overrule("sandbox.backend", wanted);
    }
  }

  void capNetwork() {
    Json network = valueAt("sandbox.network");
    if (!team_.hosts || network.isNull() || network == false) return;
    if (network == true) network = *team_.hosts;
    std::erase_if(network.editItems(),
                  [&](const Json& host) { return !allowsHost(team_, host.text()); });
    overrule("sandbox.network", std::move(network));
  }

  void capLimits() {
    for (const auto& [name, most] : policy_["limits"].members()) {
      const std::string key = "sandbox.limits." + name;
      if (valueAt(key).isNull() || valueAt(key).integer() > most.integer()) overrule(key, most);
    }
  }

  void capStartingMode() {
    const Mode wanted = modeNamed(valueAt("mode").text());
    if (const Mode mode = capMode(team_, wanted); mode != wanted) overrule("mode", modeName(mode));
  }

  void capCost() {
    const Json& most = policy_["maxCost"];
    const Json& wanted = valueAt("maxCost");
    if (most.isNumber() && (wanted.isNull() || wanted.number() > most.number()))
      overrule("maxCost", most);
  }

  void capTargets() {
    if (!team_.targets || valueAt("targets").isNull()) return;
    std::erase_if(settings_.values.edit("targets").editMembers(), [&](const Json::Member& target) {
      const Json& cluster = target.value["kubernetes"];
      const std::string place = cluster.isNull()
                                    ? target.value["via"].text()
                                    : fmt::format("kubernetes:{}/{}", cluster["context"].text(),
                                                  cluster["namespace"].text());
      if (allowsTarget(team_, place)) return false;
      settings_.warnings.push_back(teamRefusal(
          team_, fmt::format("does not allow the target \"{}\" at {}", target.key, place)));
      return true;
    });
  }

  void forceRules() {
    const auto allows = [](const Json& rule) { return rule["decision"] == "allow"; };
    Json rules = valueAt("rules");
    // One such rule for every tool would be auto mode by another name.
    if (capMode(team_, Mode::automatic) != Mode::automatic &&
        std::erase_if(rules.editItems(), allows) > 0) {
      settings_.warnings.push_back(
          teamRefusal(team_, "does not allow auto mode, so rules that allow are ignored"));
    }
    for (const Json& rule : policy_["rules"].items()) rules.push(rule);
    if (rules.items() == valueAt("rules").items()) return;
    settings_.values.set("rules", std::move(rules));
    std::string& origins = settings_.origins["rules"];
    origins += (origins.empty() ? "" : ", ") + team_.file.string();
  }

  Settings& settings_;
  const TeamPolicy& team_;
  const Json& policy_;
};

}  // namespace

void applyTeamPolicy(Settings& settings, const Path& own) {
  const Json lent = Lent::read().value_or(Lent{.policy = Json::object()}).policy;
  const bool hasOwn = hasPolicy(own);
  if (!hasOwn && lent == Json::object()) return;
  Path file = own;
  if (lent != Json::object())
    file += hasOwn ? " (there or on your own machine)" : " (on your own machine)";
  Json policy;
  try {
    if (lent.isNull()) throw Failure(Fault::notFound, "The connection to that machine has ended");
    policy = stricterPolicy(hasOwn ? readPolicy(own) : Json::object(), lent);
  } catch (const Failure& failure) {
    const std::string_view reason = failure.what();
    settings.team = policyThatAllowsNothing(file);
    settings.errors.push_back(
        fmt::format("The team policy in {} cannot be used. {}{} Ask whoever manages this machine.",
                    file.string(), reason, reason.ends_with('.') ? "" : "."));
    return;
  }
  settings.team = decodePolicy(JsonReader(policy), file);
  Caps(settings, policy).apply();
}

}  // namespace lockstep::config
