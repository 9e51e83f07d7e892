#include <doctest/doctest.h>

#include "tests/support/scratch.hpp"
#include "workspace/paths/git_config.hpp"
#include "workspace/paths/protected.hpp"
#include "workspace/paths/sensitive.hpp"
#include "workspace/scan/matcher.hpp"

namespace lockstep::workspace {
namespace {

void makeGitDir(const testing::Scratch& scratch, const Path& folder, std::string_view config = "") {
  scratch.write(folder / "HEAD", "ref: refs/heads/main\n");
  scratch.write(folder / "config", config);
  std::filesystem::create_directories(scratch / folder / "objects");
  std::filesystem::create_directories(scratch / folder / "refs");
}

TEST_CASE("globs") {
  const auto matches = [](std::string_view glob, std::string_view path) {
    return Glob(glob).matches(path);
  };
  CHECK(matches("a/**/b", "a/b"));
  CHECK(matches("a/**/b", "a/x/b/y/b"));
  CHECK(matches("a/**", "a/x/y"));
  CHECK(!matches("a/**", "a"));
  CHECK(matches("**/*.c", "x.c"));
  CHECK(!matches("a/*.c", "a/b/x.c"));
  CHECK(!matches("/x", "a/x"));
  CHECK(!matches("x", "ax"));
  CHECK(matches("[]a-c][![:digit:]]\\*?", "d/]x*y"));
  CHECK(!matches("*a*a*a*a*a*a*a*a*a*a*a*a*b", std::string(200, 'a')));
  CHECK(Glob::expand("{a,b{1,2}}.c").size() == 4);
}

TEST_CASE("sensitive paths") {
  const SensitivePaths sensitive({"*.pem", "config/secrets/"});
  for (const char* path :
       {".env", "a/.ENV.local", "ID_RSA", "x/.ssh/config", ".aws", "k/A.PEM", "config/secrets/db",
        ".env.example.bak", ".envrc", "#.env#", "a.tfstate.17.backup", "id_rsa_work~"}) {
    CHECK_MESSAGE(sensitive.covers(path), std::string(path));
  }
  for (const char* path :
       {".env.example", ".env.local.sample", "id_rsa.pub", "id_rsa_test.go", "env", "example.env",
        "a.key/b.c", "key.c", "a/config/secrets", "", "."}) {
    CHECK_MESSAGE(!sensitive.covers(path), std::string(path));
  }
}

TEST_CASE("git's configuration syntax") {
  const std::vector<GitSetting> settings = parseGitConfig(
      "# x = 1\n[Core] HooksPath = \" a#b\" c\\\n d ; note\r\n bare\n[includeIf "
      "\"gitdir:x]\"]\npath=p");
  REQUIRE(settings.size() == 2);
  CHECK(settings[0].key == "core.hookspath");
  CHECK(settings[0].value == " a#b c d");
  CHECK(settings[1].key == "includeif.path");
  CHECK(settings[1].value == "p");
}

TEST_CASE("protected paths follow worktrees, hook folders, includes and links") {
  const testing::Scratch scratch;
  makeGitDir(scratch, "main/.git",
             "[core]\nhooksPath = .husky\n[includeIf \"onbranch:x\"]\npath = ../../w/shared.cfg\n");
  scratch.write("w/shared.cfg", "[core]\nhooksPath = tools/hooks\n");
  scratch.write("w/.git", "gitdir: ../main/.git/worktrees/w\n");
  scratch.write("main/.git/worktrees/w/HEAD", "");
  scratch.write("main/.git/worktrees/w/commondir", "../..\n");
  scratch.write("main/.git/worktrees/w/gitdir", (scratch / "w/.git").string() + "\n");
  std::filesystem::create_symlink("env/dev.sh", scratch / "w/.envrc");

  const ProtectedPaths found = ProtectedPaths::find(Roots({scratch / "w"}));
  CHECK(found.repositories.at(0).commonDir == scratch / "main/.git");
  for (const char* path : {".git", ".husky/pre-commit", "tools/hooks/x", "shared.cfg", "env/dev.sh",
                           ".VSCode/tasks.json", "vendor/lib/.git/config"}) {
    CHECK_MESSAGE(found.covers(scratch / "w" / path), std::string(path));
  }
  for (const char* path : {".gitignore", "pkg/.vscode/x", "tools/x", ".github/x"}) {
    CHECK_MESSAGE(!found.covers(scratch / "w" / path), std::string(path));
  }
}

TEST_CASE("a .git file cannot claim a folder that is not its git directory") {
  const testing::Scratch scratch;
  scratch.write("home/notes", "");
  scratch.write("a/.git", "gitdir: ../home\n");
  CHECK(!findGitLayout(scratch / "a"));

  makeGitDir(scratch, "other/.git");
  scratch.write("b/.git/HEAD", "");
  scratch.write("b/.git/commondir", "../../other/.git\n");
  scratch.write("b/.git/gitdir", (scratch / "b/.git").string());
  CHECK(!findGitLayout(scratch / "b"));
  CHECK(findGitLayout(scratch / "other/sub").value().workTree == scratch / "other");
}

TEST_CASE("the literal that a search looks for first is in every match") {
  CHECK(requiredLiteral("\\bfoo\\.bar\\(\\w+") == "foo.bar(");
  CHECK(requiredLiteral("colou?r") == "colo");
  CHECK(requiredLiteral("café?s") == "caf");
  CHECK(requiredLiteral("ab+c") == "ab");
  CHECK(requiredLiteral("x(long|longer)[]abcd]yz{100}") == "x");
  for (const char* pattern : {"abc|def", "(?i)abc", "\\x41bc", "\\Qa|b\\E", "\\pLong"}) {
    CHECK(requiredLiteral(pattern).empty());
  }
}

}  // namespace
}  // namespace lockstep::workspace
