#include "server/config/trust.hpp"

#include <algorithm>

#include "base/digest.hpp"
#include "server/config/decode.hpp"

namespace lockstep::config {
namespace {

constexpr int64_t trustFormat = 1;

std::string trustedDigest(const Paths& paths, const Path& root, std::string_view member) {
  const Json consent =
      Json::tryParse(readFileIfPresent(trustFile(paths, root)).value_or("")).value_or(Json());
  return consent["format"].integer() == trustFormat ? consent[member].text() : "";
}

bool listHas(const Json& list, const Json& item) {
  return std::find(list.items().begin(), list.items().end(), item) != list.items().end();
}

/// The wanted value, or the part of it, that is no looser than the current one; null if none is.
Json noLooser(const std::string& key, const Json& wanted, const Json& current) {
  if (wanted == current || key == "$schema" || key == "format" || key == "sandbox.sensitive") {
    return wanted;
  }
  bool tightens = false;
  if (key == "mode") {
    tightens = modeNamed(wanted.text()) >= modeNamed(current.text());
  } else if (key == "maxSteps") {
    tightens = wanted.integer() <= current.integer(Settings().maxSteps);
  } else if (key == "maxSubagents") {
    tightens = wanted.integer() <= current.integer(defaultMaxSubagents);
  } else if (key == "maxCost") {
    tightens = current.isNull() || wanted.number() <= current.number();
  } else if (key == "effort") {
    tightens = effortNamed(wanted.text()) <= effortNamed(current.text()).value_or(Effort::medium);
  } else if (key == "edits.onStale") {
    tightens = wanted == "reject";
  } else if (key == "sandbox.backend") {
    tightens = wanted == "auto" && current.isNull();
  } else if (key == "sandbox.git") {
    tightens = wanted == false;
  } else if (key.starts_with("sandbox.limits.")) {
    // The default size of /tmp depends on the machine, but is seldom below this.
    constexpr int64_t leastDefaultTmpMb = 1024;
    const bool isTmp = key.ends_with("tmpMb");
    tightens = wanted.integer() <= current.integer(isTmp ? leastDefaultTmpMb : INT64_MAX);
  } else if (key == "sandbox.network") {
    tightens = wanted == false || current == true;
  } else if (key == "rules") {
    Json rules = wanted;
    std::erase_if(rules.editItems(), [](const Json& rule) { return rule["decision"] == "allow"; });
    return rules;
  }
  if (tightens) return wanted;
  const bool listOfGrants = key == "sandbox.read" || key == "sandbox.write" ||
                            key == "sandbox.passEnv" || key == "sandbox.network";
  if (!listOfGrants || !wanted.isArray()) return nullptr;
  Json granted = wanted;
  std::erase_if(granted.editItems(), [&](const Json& item) { return !listHas(current, item); });
  return granted;
}

Json tighteningMembers(const Json& project, const Json& current, const std::string& prefix,
                       std::vector<std::string>& ignored) {
  Json kept = Json::object();
  for (const auto& [name, wanted] : project.members()) {
    const std::string key = prefix + name;
    if (key == "sandbox" || key == "sandbox.limits" || key == "edits") {
      kept.set(name, tighteningMembers(wanted, current[name], key + ".", ignored));
      continue;
    }
    Json part = noLooser(key, wanted, current[name]);
    if (part != wanted) ignored.push_back(key);
    if (!part.isNull()) kept.set(name, std::move(part));
  }
  return kept;
}

}  // namespace

Path projectSettingsFile(const Path& root) { return root / ".lockstep" / "config.json"; }

Path trustFile(const Paths& paths, const Path& root) {
  return paths.workspaceState(root) / "trust.json";
}

bool isTrusted(const Paths& paths, const Path& root, std::string_view bytes) {
  return trustedDigest(paths, root, "digest") == digestOf(bytes);
}

bool isMcpFileTrusted(const Paths& paths, const Path& root, std::string_view bytes) {
  return trustedDigest(paths, root, "mcpDigest") == digestOf(bytes);
}

void trust(const Paths& paths, const Path& root, const std::optional<std::string>& settings,
           const std::optional<std::string>& mcpFile) {
  Json consent{{"format", trustFormat}, {"root", root.string()}};
  if (settings) consent.set("digest", digestOf(*settings));
  if (mcpFile) consent.set("mcpDigest", digestOf(*mcpFile));
  writePrivateFile(trustFile(paths, root), consent.dump(), Durability::synced);
}

void distrust(const Paths& paths, const Path& root) {
  std::filesystem::remove(trustFile(paths, root));
}

Json tighteningPart(const Json& project, const Json& current, std::vector<std::string>& ignored) {
  return tighteningMembers(project, current, {}, ignored);
}

}  // namespace lockstep::config
