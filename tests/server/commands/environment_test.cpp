#include "server/commands/environment.hpp"

#include <doctest/doctest.h>

namespace lockstep::commands {
namespace {

bool variablePasses(const std::string& name, const std::string& value = "value",
                    const EnvironmentRules& rules = {}) {
  secrets::Redactor redactor;
  redactor.add("sk-fake-0123456789abcdef");
  const sandbox::Environment kept = commandEnvironment({{name, value}}, rules, redactor);
  return kept.contains(name) && kept.at(name) == value;
}

TEST_CASE("secret-looking names and agents' sockets are dropped, and their lookalikes kept") {
  for (const char* name : {"OPENAI_API_KEY", "AWS_ACCESS_KEY_ID", "GITHUB_TOKEN", "npm_token",
                           "CLIENT_SECRET_2", "PGPASSWORD", "MYSQL_PWD", "SSH_AUTH_SOCK",
                           "DBUS_SESSION_BUS_ADDRESS", "GIT_CONFIG_COUNT", "CARGO_HOME"}) {
    CAPTURE(name);
    CHECK_FALSE(variablePasses(name));
  }
  for (const char* name : {"PATH", "CC", "LANG", "TOKENIZERS_PARALLELISM", "KEYBOARD",
                           "GIT_AUTHOR_NAME", "RUSTUP_HOME"}) {
    CAPTURE(name);
    CHECK(variablePasses(name));
  }
}

TEST_CASE("a URL with a password is a secret under any name") {
  CHECK_FALSE(variablePasses("DATABASE_URL", "postgres://me:fake@db/app"));
  CHECK(variablePasses("DATABASE_URL", "postgres://me@db:5432/app"));
  CHECK(variablePasses("REGISTRY", "https://example.test:8443/@scope"));
}

TEST_CASE("passEnv lets anything through but a provider's key") {
  const EnvironmentRules rules{.passed = {"*"}, .providerKeys = {"MY_LLM"}};
  CHECK(variablePasses("NPM_TOKEN", "fake", rules));
  CHECK(variablePasses("PAGER", "less", rules));
  CHECK_FALSE(variablePasses("PAGER", "less"));
  CHECK_FALSE(variablePasses("MY_LLM", "fake", rules));
  CHECK_FALSE(variablePasses("HEADER", "Bearer sk-fake-0123456789abcdef", rules));
}

}  // namespace
}  // namespace lockstep::commands
