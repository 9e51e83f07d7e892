#include "workspace/paths/sensitive.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "workspace/tree/relative_path.hpp"

namespace lockstep::workspace {
namespace {

constexpr std::array<std::string_view, 10> secretNames = {
    ".env",    "id_rsa", "id_ecdsa", "id_ed25519", ".netrc", ".git-credentials",
    ".pgpass", ".ssh",   ".aws",     ".gnupg"};
constexpr std::array<std::string_view, 3> harmlessEnvSuffixes = {".example", ".sample",
                                                                 ".template"};

bool isSecretName(std::string_view name) {
  // A walk asks about every file, and this turns nearly all of them away.
  if (!name.starts_with('.') && (name.size() < 3 || name[2] != '_')) return false;
  const std::string lower = asciiLower(name);
  if (lower.starts_with(".env.")) {
    return std::none_of(harmlessEnvSuffixes.begin(), harmlessEnvSuffixes.end(),
                        [&](std::string_view suffix) { return lower.ends_with(suffix); });
  }
  return std::find(secretNames.begin(), secretNames.end(), lower) != secretNames.end();
}

}  // namespace

SensitivePaths::SensitivePaths(const std::vector<std::string>& extra) {
  for (const std::string& pattern : extra) {
    const std::string lower = asciiLower(pattern.starts_with("./") ? pattern.substr(1) : pattern);
    for (Glob& glob : Glob::expand(lower)) extra_.push_back(std::move(glob));
  }
}

bool SensitivePaths::covers(std::string_view relative) const {
  for (size_t slash = relative.find('/'); slash != std::string_view::npos;
       slash = relative.find('/', slash + 1)) {
    if (matches(relative.substr(0, slash))) return true;
  }
  return matches(relative);
}

bool SensitivePaths::matches(std::string_view relative) const {
  if (isSecretName(tree::baseName(relative))) return true;
  if (extra_.empty() || relative.empty()) return false;
  const std::string lower = asciiLower(relative);
  return std::any_of(extra_.begin(), extra_.end(),
                     [&](const Glob& glob) { return glob.matches(lower); });
}

}  // namespace lockstep::workspace
