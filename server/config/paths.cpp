#include "server/config/paths.hpp"

#include <pwd.h>
#include <unistd.h>

#include "base/digest.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"

namespace lockstep::config {
namespace {

Path homeFolder() {
  if (const std::optional<std::string> home = environmentVariable("HOME")) return *home;
  const passwd* user = ::getpwuid(::getuid());
  if (user == nullptr) throw Failure(Fault::notFound, "There is no home folder. Set HOME.");
  return user->pw_dir;
}

/// The XDG specification has a relative path ignored.
Path xdgFolder(const std::string& variable, const Path& fallback) {
  const Path folder = environmentVariable(variable).value_or("");
  return (folder.is_absolute() ? folder : fallback) / "lockstep";
}

Path realPath(const Path& path) {
  std::error_code unreadable;
  const Path absolute = std::filesystem::absolute(path).lexically_normal();
  Path real = std::filesystem::weakly_canonical(absolute, unreadable);
  if (unreadable) real = absolute;
  return real.has_filename() ? real : real.parent_path();
}

}  // namespace

Paths Paths::fromEnvironment() {
  const Path home = realPath(homeFolder());
  const std::optional<std::string> state = environmentVariable("LOCKSTEP_HOME");
  return {
      .home = home,
      .state = realPath(state ? Path(*state) : xdgFolder("XDG_STATE_HOME", home / ".local/state")),
      .config = realPath(xdgFolder("XDG_CONFIG_HOME", home / ".config"))};
}

Path Paths::cache() const { return xdgFolder("XDG_CACHE_HOME", home / ".cache"); }

Path Paths::workspaceState(const Path& root) const {
  return state / "workspaces" / digestOf(root.native()).substr(0, 24);
}

}  // namespace lockstep::config
