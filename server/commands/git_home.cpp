#include "server/commands/git_home.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "sandbox/host.hpp"
#include "sandbox/private_folder.hpp"
#include "server/secrets/redactor.hpp"
#include "server/secrets/values.hpp"
#include "workspace/paths/small_file.hpp"

namespace lockstep::commands {
namespace {

constexpr auto sharedGitSettings = std::to_array<std::string_view>(
    {"user.name", "user.email", "author.name", "author.email", "committer.name", "committer.email",
     "core.autocrlf", "core.eol", "init.defaultbranch", "pull.rebase", "pull.ff", "push.default",
     "merge.conflictstyle", "safe.directory", "filter.*.clean", "filter.*.smudge",
     "filter.*.process", "filter.*.required"});

std::string escaped(std::string_view text, std::string_view special) {
  std::string result;
  for (const char c : text) {
    if (special.find(c) != std::string_view::npos) result += '\\';
    result += c;
  }
  return result;
}

/// `entry` is "key\nvalue".
std::string sharedSetting(std::string_view entry) {
  const std::vector<std::string_view> lines = split(entry, '\n');
  if (lines.size() != 2) return {};
  const std::string_view key = lines[0];
  const auto names = [&](std::string_view pattern) { return matchesWildcard(pattern, key); };
  if (std::ranges::none_of(sharedGitSettings, names)) return {};
  if (key.starts_with("filter.") && !secrets::credentialsIn(lines[1]).empty()) return {};
  const size_t first = key.find('.');
  const size_t last = key.rfind('.');
  const std::string subsection =
      first == last
          ? ""
          : fmt::format(" \"{}\"", escaped(key.substr(first + 1, last - first - 1), "\"\\"));
  return fmt::format("[{}{}]\n\t{} = \"{}\"\n", key.substr(0, first), subsection,
                     key.substr(last + 1), escaped(lines[1], "\"\\"));
}

}  // namespace

void GitHome::write(const Path& privateHome) const {
  sandbox::writeBeneath(privateHome, ".config/git/config", config);
  sandbox::writeBeneath(privateHome, ".config/git/ignore", ignore);
}

Task<std::string> readUserGitConfig(const sandbox::Host& host, Path folder, std::stop_token stop) {
  const std::optional<Path> git = sandbox::findHostProgram("git", host.untrusted);
  if (!git) co_return "";
  // Only git knows which conditional includes apply. Listing its settings runs nothing.
  sandbox::Command list;
  list.argv = {git->native(), "--no-pager", "config", "--list", "--null"};
  list.cwd = std::move(folder);
  list.environment = sandbox::currentEnvironment();
  std::erase_if(list.environment, [](const auto& variable) {
    const std::string& name = variable.first;
    return name != "HOME" && name != "XDG_CONFIG_HOME" && !name.starts_with("GIT_CONFIG");
  });
  const sandbox::Captured listed =
      co_await sandbox::runOnHost(list, std::chrono::seconds(10), std::move(stop));
  std::string config;
  for (const std::string_view entry : split(listed.output, '\0')) config += sharedSetting(entry);
  co_return config;
}

std::optional<std::string> gitConfigWithoutCredentials(const Path& file) {
  std::string config = workspace::readSmallFile(file, workspace::LastLink::keep).value_or("");
  const std::vector<std::string> credentials = secrets::valuesInVariable("", config);
  if (credentials.empty()) return std::nullopt;
  secrets::Redactor redactor;
  redactor.learn(credentials);
  return redactor.redacted(std::move(config));
}

std::string gitIgnoreFor(const workspace::ProtectedPaths& guarded,
                         const std::vector<Path>& hidden) {
  std::string patterns;
  for (const workspace::GitLayout& layout : guarded.repositories) {
    // The repository can name any file as its excludes, which must not be a way to read that.
    const std::string name = asciiLower(layout.excludesFile.value_or("").filename().native());
    if (name.find("ignore") != std::string::npos || name.find("exclude") != std::string::npos) {
      patterns += workspace::readSmallFile(layout.excludesFile.value_or("")).value_or("") + "\n";
    }
    for (const Path& path : hidden) {
      if (!isWithin(path, layout.workTree) || path.native() == layout.workTree.native()) continue;
      std::string pattern =
          escaped(path.native().substr((layout.workTree / "").native().size()), "\\*?[ ");
      std::ranges::replace(pattern, '\n', '?');
      patterns += fmt::format("/{}\n", pattern);
    }
  }
  return patterns;
}

}  // namespace lockstep::commands
