#include "server/policy/rules.hpp"

#include <doctest/doctest.h>

namespace lockstep::policy {
namespace {

using config::Decision;

std::string ruling(const std::vector<config::Rule>& rules, const std::string& command) {
  const Intent intent{.effect = Effect::command, .command = command};
  const std::optional<Verdict> verdict = applyRules(rules, "run_command", intent);
  return verdict ? std::string(config::decisionName(verdict->decision)) : "none";
}

TEST_CASE("allow rules must match every command, in syntax that is understood") {
  const std::vector<config::Rule> rules = {{"run_command", "npm test*", Decision::allow},
                                           {"run_*", "tail *", Decision::allow}};
  for (const std::string command :
       {"npm test", "npm  'test' -- \"a; b\" # ; rm x", "npm test 2>&1 | tail -5",
        "npm test >/dev/null && npm test \\\n --all;\n", "npm test < in.txt", "npm test '$(x)'"}) {
    CAPTURE(command);
    CHECK(ruling(rules, command) == "allow");
  }
  for (const std::string command :
       {"npm test; rm x",      "npm test & rm x",  "npm test\nrm x",  "npm test || rm x",
        "npm test $(rm x)",    "npm test `rm x`",  "npm test \"$X\"", "npm test <(rm x)",
        "npm test > file",     "npm test &> file", "npm test >&file", "npm test; > file",
        "npm test <<EOF\nEOF", "PATH=. npm test",  "npm test '",      "npm test a#b; rm x",
        "npm test \\\\; rm x", "./npm test",       "(npm test)",      "npm test <> file"}) {
    CAPTURE(command);
    CHECK(ruling(rules, command) == "none");
  }
}

TEST_CASE("a deny rule sees through quoting, paths and wrappers, and asks where it cannot see") {
  const std::vector<config::Rule> rules = {{"*", {}, Decision::allow},
                                           {"run_command", "git push*", Decision::deny},
                                           {"run_command", "git *", Decision::ask}};
  for (const std::string command :
       {"git push", "true && 'git' p\\ush", "A=1 /usr/bin/git push", "env -i timeout 5 git push",
        "echo $(git push)", "if true; then git push; fi", ">/dev/null git push",
        "xargs git push"}) {
    CAPTURE(command);
    CHECK(ruling(rules, command) == "deny");
  }
  for (const std::string command :
       {"git status", "$G push", "bash -c 'git push'", "echo 'git push' | sh", "eval 'git push'",
        "/usr/bin/g?t push", "{git,push}"}) {
    CAPTURE(command);
    CHECK(ruling(rules, command) == "ask");
  }
  std::string assignments;
  for (int count = 0; count < 40; ++count) assignments += "A=1 ";
  CHECK(ruling(rules, assignments + "git push") == "ask");
  CHECK(ruling(rules, "echo " + assignments) == "allow");
  CHECK(ruling(rules, "echo git push; bash build.sh; find . -exec ls {} +") == "allow");
}

}  // namespace
}  // namespace lockstep::policy
