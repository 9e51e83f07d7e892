#include "sandbox/toolchains.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <string_view>

#include "base/text.hpp"
#include "sandbox/host.hpp"
#include "sandbox/layout.hpp"

namespace lockstep::sandbox {
namespace {

/// Version managers whose programs need the manager's whole folder, by how its path ends.
constexpr auto managerFolders = std::to_array<std::string_view>(
    {"/.pyenv",    "/.rbenv",     "/.nodenv",    "/.goenv",   "/.jenv",
     "/.plenv",    "/.asdf",      "/.nvm",       "/.volta",   "/.rvm",
     "/.sdkman",   "/.ghcup",     "/.opam",      "/.elan",    "/.juliaup",
     "/.rustup",   "/.linuxbrew", "/.pixi",      "/.dotnet",  "/share/mise",
     "/share/fnm", "/share/pnpm", "/pipx/venvs", "/uv/tools", "/uv/python"});

/// A program that runs others from a folder which is not on `PATH`.
struct Launcher {
  std::string_view program;
  std::string_view variable;
  std::string_view inHome;
};
constexpr auto launchers = std::to_array<Launcher>({
    {"rustup", "RUSTUP_HOME", ".rustup"},
    {"cargo", "RUSTUP_HOME", ".rustup"},
    {"pyenv", "PYENV_ROOT", ".pyenv"},
    {"uv", "UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"},
    {"java", "JAVA_HOME", ""},
    {"go", "GOROOT", ""},
});

/// Where tools keep the interpreters and SDKs that they download. A project's environment links to
/// one of these, whether or not the tool is on `PATH`. Such a link is not followed to find them,
/// since a command could aim it anywhere.
constexpr auto downloadFolders = std::to_array<std::string_view>(
    {".local/share/uv/python", ".local/share/pdm/python", ".local/share/mise/installs",
     ".local/share/virtualenvs", ".pyenv/versions", ".rye/py", ".virtualenvs", ".asdf/installs",
     ".nvm/versions", ".rbenv/versions", ".sdkman/candidates", ".jdks", ".gradle/jdks"});

constexpr auto credentialNames = std::to_array<std::string_view>(
    {"credentials", "credentials.toml", "credentials.json", "auth.json", ".condarc", "condarc",
     ".npmrc", "etc/npmrc", "pip.conf", ".pypirc", ".netrc", ".env", ".git-credentials"});

bool pathExists(const Path& path) {
  std::error_code error;
  return std::filesystem::exists(path, error);
}

class ToolchainFinder {
 public:
  ToolchainFinder(const Environment& environment, const Host& host)
      : environment_(environment), host_(host) {}

  Toolchains find() {
    const std::string given = variable("PATH");
    std::vector<std::string> entries;
    for (const std::string_view entry :
         split(given.empty() ? "/usr/local/bin:/usr/bin:/bin" : std::string_view(given), ':')) {
      const std::optional<Path> real = trusted(entry);
      const bool outside = real && !SystemFolders::get().contain(*real);
      entries.emplace_back(real && !SystemFolders::get().contain(entry) ? real->native() : entry);
      if (outside) addProgramFolder(*real);
      if (outside) addLinkedPrograms(*real);
      if (real) addLaunched(*real);
    }
    for (const std::string_view folder : downloadFolders) add(host_.home / folder);
    add(Path(variable("XDG_DATA_HOME")) / "uv/python");
    add(variable("UV_PYTHON_INSTALL_DIR"));
    // An installation under /usr or /opt is readable anyway, but may hold credentials too.
    if (const std::optional<Path> cargo = trusted(variable("CARGO_HOME"))) watch(*cargo);

    Toolchains found{.searchPath = join(entries, ":")};
    for (const Path& folder : folders_) {
      if (!found.folders.empty() && isWithin(folder, found.folders.back())) continue;
      found.folders.push_back(folder);
    }
    found.credentials.assign(credentials_.begin(), credentials_.end());
    return found;
  }

 private:
  std::string variable(std::string_view name) const {
    const auto found = environment_.find(std::string(name));
    return found == environment_.end() ? "" : found->second;
  }

  /// The real path, unless a command could have chosen it or it is too wide to be a toolchain.
  std::optional<Path> trusted(const Path& path) const {
    if (!path.is_absolute() || host_.untrusted.reach(path)) return std::nullopt;
    std::error_code error;
    Path real = std::filesystem::canonical(path, error);
    if (error || tooWide(real)) return std::nullopt;
    return real;
  }

  bool tooWide(const Path& folder) const {
    return isWithin(host_.home, folder) || isWithin(host_.storage, folder) ||
           folder.parent_path() == "/";
  }

  void watch(const Path& folder) {
    for (const std::string_view name : credentialNames) credentials_.insert(folder / name);
  }

  void add(const Path& path) {
    const std::optional<Path> real = trusted(path);
    if (!real || SystemFolders::get().contain(*real)) return;
    folders_.insert(*real);
  }

  std::optional<Path> managerOf(const Path& path) const {
    std::optional<Path> outermost;
    for (Path folder = path; !tooWide(folder); folder = folder.parent_path()) {
      const auto names = [&](std::string_view end) { return folder.native().ends_with(end); };
      if (std::ranges::any_of(managerFolders, names) || pathExists(folder / "conda-meta")) {
        outermost = folder;
      }
    }
    return outermost;
  }

  void addProgramFolder(const Path& folder) {
    if (const std::optional<Path> manager = managerOf(folder)) {
      add(*manager);
      watch(*manager);
      watch(folder.parent_path());
      return;
    }
    add(folder);
    if (folder.filename() != "bin") {
      watch(folder);
      return;
    }
    // Not the whole prefix, which may be another project, or hold a cache that must be writable.
    const Path prefix = folder.parent_path();
    for (const char* name : {"lib", "lib64", "libexec", "include", "pyvenv.cfg"})
      add(prefix / name);
    // ~/.local/share holds key rings and every application's data.
    if (prefix.filename() == ".local" || tooWide(prefix)) return;
    add(prefix / "share");
    const bool goOrJava = pathExists(prefix / "pkg/tool") || pathExists(prefix / "lib/modules");
    if (goOrJava) add(prefix);
  }

  /// Installers such as pipx leave only a link on `PATH`.
  void addLinkedPrograms(const Path& folder) {
    std::error_code error;
    for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
      if (!entry.is_symlink(error)) continue;
      const std::optional<Path> program = trusted(entry.path());
      if (!program || SystemFolders::get().contain(*program) || covered(*program)) continue;
      const Path home = program->parent_path();
      constexpr std::string_view modules = "/node_modules/";
      if (const size_t at = program->native().find(modules);
          at != std::string::npos && !managerOf(home)) {
        add(program->native().substr(0, at + modules.size()));
      } else if (home.filename() == "bin" || managerOf(home)) {
        addProgramFolder(home);
      } else {
        add(*program);
      }
    }
  }

  bool covered(const Path& path) const {
    return std::ranges::any_of(folders_, [&](const Path& known) { return isWithin(path, known); });
  }

  void addLaunched(const Path& folder) {
    for (const Launcher& launcher : launchers) {
      if (!pathExists(folder / launcher.program)) continue;
      const std::string named = variable(launcher.variable);
      const Path installed = named.empty() ? host_.home / launcher.inHome : Path(named);
      add(installed);
      if (trusted(installed)) watch(installed);
    }
  }

  const Environment& environment_;
  const Host& host_;
  std::set<Path> folders_;
  std::set<Path> credentials_;
};

}  // namespace

Toolchains findToolchains(const Environment& environment, const Host& host) {
  return ToolchainFinder(environment, host).find();
}

}  // namespace lockstep::sandbox
