#include "server/config/team.hpp"

#include <doctest/doctest.h>

#include "base/failure.hpp"

namespace lockstep::config {
namespace {

TeamPolicy teamWithHosts() {
  TeamPolicy team;
  team.hosts = {"a.example", "*.b.example", "c.example:443", "[::1]:80"};
  return team;
}

TEST_CASE("a host is allowed only if the policy covers all that it stands for") {
  const TeamPolicy team = teamWithHosts();
  for (const char* host : {"a.example", "A.Example.:8080", "x.y.b.example", "*.b.example",
                           "*.x.b.example:1", "c.example:443", "[::1]:80"}) {
    CAPTURE(host);
    CHECK(allowsHost(team, host));
  }
  for (const char* host : {"", "*", "*.example", "x.a.example", "xa.example", "b.example",
                           "xb.example", "c.example", "c.example:80", "[::1]", "[::1]:81",
                           "other.example/.b.example", "other.example#.b.example"}) {
    CAPTURE(host);
    CHECK_FALSE(allowsHost(team, host));
  }
}

TEST_CASE("a URL is judged by its host and its scheme's port") {
  const TeamPolicy team = teamWithHosts();
  CHECK_NOTHROW(requireUrl(team, "https://user@c.example/mcp"));
  CHECK_THROWS_AS(requireUrl(team, "http://c.example/mcp"), Failure);
  CHECK_THROWS_AS(requireUrl(team, "https://a.example@other.example/a.example"), Failure);
}

TEST_CASE("a mode is only ever tightened") {
  TeamPolicy team;
  team.modes = {"auto"};
  CHECK(capMode(team, Mode::automatic) == Mode::automatic);
  CHECK(capMode(team, Mode::ask) == Mode::plan);
  CHECK(capMode(team, Mode::plan) == Mode::plan);
}

}  // namespace
}  // namespace lockstep::config
