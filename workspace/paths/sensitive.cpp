#include "workspace/paths/sensitive.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.hpp"
#include "workspace/tree/relative_path.hpp"

namespace lockstep::workspace {
namespace {

// Every name here is in lower case.
constexpr auto certainNames = std::to_array<std::string_view>(
    {".env", ".envs", ".dev.vars", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", ".netrc", "_netrc",
     ".git-credentials", ".pgpass", ".my.cnf", ".pypirc", ".s3cfg", ".vault-token", ".ssh", ".aws",
     ".gnupg", ".kube"});
constexpr auto suspectNames = std::to_array<std::string_view>({".envrc",
                                                               ".npmrc",
                                                               ".yarnrc.yml",
                                                               ".htpasswd",
                                                               ".vault_pass",
                                                               ".dockercfg",
                                                               ".secrets",
                                                               "credentials.json",
                                                               "secrets.json",
                                                               "secrets.toml",
                                                               "secrets.yaml",
                                                               "secrets.yml",
                                                               "kube.config",
                                                               "k3s.yaml",
                                                               "env.local",
                                                               ".terraformrc",
                                                               "credentials.tfrc.json",
                                                               ".sentryclirc",
                                                               ".boto",
                                                               "key.properties",
                                                               "keystore.properties",
                                                               "local.settings.json",
                                                               "deploy_key",
                                                               "deploy-key"});
/// Names that mean a secret only in that folder.
constexpr auto suspectsInFolders =
    std::to_array<std::pair<std::string_view, std::string_view>>({{".docker", "config.json"},
                                                                  {"kube", "config"},
                                                                  {".cargo", "credentials"},
                                                                  {".cargo", "credentials.toml"},
                                                                  {".gem", "credentials"},
                                                                  {".composer", "auth.json"}});
constexpr auto suspectEndings = std::to_array<std::string_view>(
    {".env", ".pem", ".key", ".p8", ".p12", ".pfx", ".jks", ".ppk", ".kdbx", ".tfstate", ".tfvars",
     ".tfvars.json", ".kubeconfig"});
constexpr auto accountWords = std::to_array<std::string_view>(
    {"service-account", "service_account", "serviceaccount", "-adminsdk-", "client_secret"});
constexpr auto sshKeyNames =
    std::to_array<std::string_view>({"id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"});
constexpr auto exampleWords = std::to_array<std::string_view>({"example", "sample", "template"});
constexpr auto backupEndings =
    std::to_array<std::string_view>({"~", "#", ".bak", ".backup", ".old", ".orig", ".save", ".swp",
                                     ".swo", ".swn", ".un", " copy"});

template <typename Names>
bool isOneOf(std::string_view name, const Names& names) {
  return std::ranges::find(names, name) != names.end();
}

template <typename Endings>
bool endsWithOneOf(std::string_view name, const Endings& endings) {
  return std::ranges::any_of(endings, [&](std::string_view end) { return name.ends_with(end); });
}

/// The name of the file that this is an editor's copy of; or the name itself.
std::string_view originalOf(std::string_view name) {
  for (size_t before = 0; before != name.size();) {
    before = name.size();
    for (const std::string_view ending : backupEndings) {
      if (name.ends_with(ending)) name.remove_suffix(ending.size());
    }
    // As in `.env (1)`.
    if (name.ends_with(')')) name = name.substr(0, name.rfind(" ("));
    // As in `.env.~2~`, `.npmrc_20240101120000` and `a.tfstate.1700000000.backup`.
    const size_t last = name.find_last_not_of("0123456789");
    if (last != std::string_view::npos && last + 1 < name.size() &&
        std::string_view("._~ ").find(name[last]) != std::string_view::npos) {
      name = name.substr(0, last);
      if (name.ends_with('.')) name.remove_suffix(1);
    }
  }
  if (name.starts_with('#') || name.starts_with("..")) name.remove_prefix(1);
  return name;
}

/// Some copies are marked before the extension: `secrets copy.json`, `credentials (1).json` and
/// `secrets_20240101120000.json`. Gives the original's name, or nothing if it has no such mark.
std::string originalBeforeExtension(std::string_view name) {
  const size_t dot = name.rfind('.');
  if (dot == std::string_view::npos) return {};
  const std::string_view stem = name.substr(0, dot);
  constexpr size_t timestamp = std::string_view("_20240101120000").size();
  const bool dated =
      stem.size() > timestamp && stem.find_last_not_of("0123456789") == stem.size() - timestamp;
  if (!dated && stem.find(' ') == std::string_view::npos) return {};
  return std::string(originalOf(stem)).append(name.substr(dot));
}

bool isCertainName(std::string_view name) {
  const bool variant =
      name.starts_with(".env.") || name.starts_with(".env_") || name.starts_with(".env-");
  return variant ? !endsWithOneOf(name, exampleWords) : isOneOf(name, certainNames);
}

bool isSuspectName(std::string_view name) {
  const auto starts = [&](std::string_view start) { return name.starts_with(start); };
  const auto holds = [&](std::string_view word) { return name.find(word) != std::string::npos; };
  // An SSH key has no extension, unlike its public half or `id_rsa_test.go`.
  const bool bare = name.find('.') == std::string_view::npos;
  const bool suspect =
      endsWithOneOf(name, suspectEndings) || isOneOf(name, suspectNames) ||
      (bare && std::ranges::any_of(sshKeyNames, starts)) ||
      ((starts(".envrc.") || starts(".dev.vars.")) && !endsWithOneOf(name, exampleWords)) ||
      (name.ends_with(".json") && std::ranges::any_of(accountWords, holds)) ||
      ((starts("kubeconfig") || starts("kube-config") || starts("kube_config")) &&
       (bare || name.ends_with(".yaml") || name.ends_with(".yml") || name.ends_with(".conf")));
  const auto isExample = [&](std::string_view word) {
    return starts(word) && name.substr(word.size()) == ".env";
  };
  return suspect && std::ranges::none_of(exampleWords, isExample);
}

}  // namespace

SensitivePaths::SensitivePaths(const std::vector<std::string>& extra) {
  for (const std::string& pattern : extra) {
    const std::string lower = asciiLower(pattern.starts_with("./") ? pattern.substr(1) : pattern);
    for (Glob& glob : Glob::expand(lower)) extra_.push_back(std::move(glob));
  }
}

bool SensitivePaths::covers(std::string_view relative) const {
  return coversForCertain(relative) || matches(relative);
}

bool SensitivePaths::coversForCertain(std::string_view relative) const {
  for (size_t slash = relative.find('/'); slash != std::string_view::npos;
       slash = relative.find('/', slash + 1)) {
    if (isCertain(relative.substr(0, slash))) return true;
  }
  return isCertain(relative);
}

bool SensitivePaths::matches(std::string_view relative) const {
  if (isCertain(relative)) return true;
  if (!isSuspect(relative)) return false;
  const std::lock_guard lock(cleared_->mutex);
  return !cleared_->paths.contains(relative);
}

bool SensitivePaths::isCertain(std::string_view relative) const {
  const std::string_view name = tree::baseName(relative);
  // A walk asks about every file, and this turns nearly all of them away.
  if (name.size() > 2 && (name[0] == '.' || name[0] == '#' || name[0] == '_' || name[2] == '_')) {
    const std::string lower = asciiLower(name);
    if (isCertainName(lower) || isCertainName(originalOf(lower))) return true;
  }
  if (extra_.empty() || relative.empty()) return false;
  const std::string lower = asciiLower(relative);
  return std::any_of(extra_.begin(), extra_.end(),
                     [&](const Glob& glob) { return glob.matches(lower); });
}

bool SensitivePaths::isSuspect(std::string_view relative) {
  const std::string lower = asciiLower(tree::baseName(relative));
  const std::string_view original = originalOf(lower);
  if (isSuspectName(original)) return true;
  if (const std::string unmarked = originalBeforeExtension(original);
      !unmarked.empty() && isSuspectName(unmarked)) {
    return true;
  }
  // Vim puts a dot before the name of its copy.
  if (original.size() < lower.size() && original.starts_with('.')) {
    return isSuspectName(original.substr(1));
  }
  const std::string_view folder = tree::baseName(tree::parentPath(relative));
  return std::ranges::find(suspectsInFolders, std::pair(folder, original)) !=
         suspectsInFolders.end();
}

void SensitivePaths::setCleared(std::set<std::string, std::less<>> paths) const {
  const std::lock_guard lock(cleared_->mutex);
  cleared_->paths = std::move(paths);
}

}  // namespace lockstep::workspace
