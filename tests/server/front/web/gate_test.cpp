#include "server/front/web/gate.hpp"

#include <doctest/doctest.h>

namespace lockstep::web {

TEST_CASE("a bootstrap expires") {
  Gate gate(8000, "token");
  const Gate::Time issued;
  const auto statusAfter = [&](std::chrono::seconds delay) {
    const Request launch{.headers = {{"authorization", "Bearer token"}}};
    const Request login{.headers = {{"origin", "http://127.0.0.1:8000"}},
                        .body = gate.issueBootstrap(launch, issued).body};
    return gate.logIn(login, issued + delay).status;
  };
  CHECK(statusAfter(bootstrapLifetime - std::chrono::seconds(1)) == Status::ok);
  CHECK(statusAfter(bootstrapLifetime) == Status::unauthorized);
}

}  // namespace lockstep::web
