#include "server/front/acp/login.hpp"

#include "protocol/rpc_error.hpp"

namespace lockstep::acp {

bool runsLogin(const Json& clientCapabilities) {
  return clientCapabilities["auth"]["terminal"].boolean();
}

Json authMethodsFor(const Json& clientCapabilities) {
  if (runsLogin(clientCapabilities)) {
    return Json::array().push({{"id", "login"},
                               {"type", "terminal"},
                               {"name", "Set up a model"},
                               {"description", "Choose a provider and a model, and store its key"},
                               {"args", Json::array().push("--login")}});
  }
  return Json::array().push(
      {{"id", checkLoginMethod},
       {"name", "I have run `lockstep login`"},
       {"description", "Run `lockstep login` in a terminal to set up a model, then choose this"}});
}

void requireLogin(api::Host& host, const std::optional<std::string>& model) {
  constexpr int authRequired = -32000;
  try {
    host.requireModel(model);
  } catch (const Failure& failure) {
    if (host.settings().errors.empty()) throw protocol::RpcError(authRequired, failure.what());
  }
}

}  // namespace lockstep::acp
