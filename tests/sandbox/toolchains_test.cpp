#include "sandbox/toolchains.hpp"

#include <doctest/doctest.h>

#include <algorithm>

#include "base/text.hpp"
#include "tests/support/scratch.hpp"

namespace lockstep::sandbox {
namespace {

struct Machine {
  testing::Scratch scratch;
  Host host{scratch / "home", scratch / "home/.local/state/run",
            std::vector{scratch / "home/project"}};

  void make(std::initializer_list<const char*> files) const {
    for (const char* file : files) scratch.write(Path("home") / file, "");
  }
  void link(const char* name, const char* target) const {
    create_directories((host.home / name).parent_path());
    create_symlink(host.home / target, host.home / name);
  }
  Toolchains find(std::initializer_list<const char*> entries) const {
    std::vector<std::string> folders;
    for (const char* entry : entries) folders.push_back(host.home / entry);
    return findToolchains({{"PATH", join(folders, ":")}}, host);
  }
  std::string exposed(std::initializer_list<const char*> entries) const {
    std::vector<std::string> names;
    for (const Path& path : find(entries).folders)
      names.push_back(path.lexically_relative(host.home));
    return join(names, " ");
  }
};

TEST_CASE_FIXTURE(Machine, "cargo brings rustup, but not its own credentials or cache") {
  make({".cargo/bin/cargo", ".cargo/credentials.toml", ".cargo/registry/x",
        ".rustup/settings.toml"});
  CHECK(exposed({".cargo/bin"}) == ".cargo/bin .rustup");
}

TEST_CASE_FIXTURE(Machine, "a version manager comes whole, with its credentials named") {
  make({".nvm/versions/node/v20/bin/node", "conda/conda-meta/x", "conda/envs/a/bin/python"});
  CHECK(exposed({".nvm/versions/node/v20/bin", "conda/envs/a/bin"}) == ".nvm conda");
  const std::vector<Path> credentials =
      find({".nvm/versions/node/v20/bin", "conda/envs/a/bin"}).credentials;
  CHECK(std::ranges::count(credentials, host.home / ".nvm/versions/node/v20/etc/npmrc") == 1);
  CHECK(std::ranges::count(credentials, host.home / "conda/.condarc") == 1);
}

TEST_CASE_FIXTURE(Machine, "a link on PATH brings its program, and nothing else of ~/.local") {
  make({".local/share/pipx/venvs/black/bin/black", ".local/share/keyrings/k", ".local/lib/site.py",
        "notes/tool", "notes/diary"});
  link(".local/bin/black", ".local/share/pipx/venvs/black/bin/black");
  link(".local/bin/tool", "notes/tool");
  CHECK(exposed({".local/bin"}) == ".local/bin .local/lib .local/share/pipx/venvs notes/tool");
}

TEST_CASE_FIXTURE(Machine, "PATH never exposes the home folder, or what the workspace links to") {
  make({".ssh/id_rsa", "other/bin/run", "other/src/main.c"});
  link("project/bin/key", ".ssh/id_rsa");
  link("project/tools", ".ssh");
  CHECK(exposed({"", "..", "project/bin", "project/tools", "missing", "other/bin"}) == "other/bin");
}

TEST_CASE_FIXTURE(Machine, "PATH keeps its order, and loses links that would dangle") {
  make({"store/v1/bin/ruby"});
  link(".profile-link", "store/v1");
  const Toolchains found = findToolchains(
      {{"PATH", "bin:" + (host.home / ".profile-link/bin").native() + ":/usr/bin"}}, host);
  CHECK(found.searchPath == "bin:" + (host.home / "store/v1/bin").native() + ":/usr/bin");
}

}  // namespace
}  // namespace lockstep::sandbox
