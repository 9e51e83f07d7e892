#include <algorithm>

#include "base/text.hpp"
#include "server/targets/job.hpp"
#include "server/targets/untrusted.hpp"
#include "server/targets/wire.hpp"
#include "tests/fuzz/targets.hpp"

namespace lockstep::fuzz {

void fromTarget(std::string_view input) {
  const std::vector<std::string_view> lines = split(input, '\n');
  if (lines.size() > 1 && targets::isPlainPath(lines[0])) {
    const Path path = Path("/root") / lines[0];
    require(path.lexically_normal() == path && isWithin(path, "/root"));
    if (const auto place = targets::placeOfLink(lines[0], lines[1])) {
      const Path followed = (path.parent_path() / lines[1] / "").lexically_normal();
      require(followed == Path("/root") / *place / "");
    }
  }

  const Json value = Json::parse(input);
  const bool answered =
      accepts([&] { require(targets::unwrapAnswer(value).dump() == value["result"].dump()); });
  require(!answered || !value.contains("error"));
  for (const targets::PodState& state :
       {targets::stateOfPod(value, {}), targets::stateOfJob(value, value)}) {
    require(state.message.find('\x1b') == std::string::npos);
    require(state.phase != targets::PodState::Phase::failed || !state.message.empty());
  }
  const events::Event event = events::Event::fromJson(value);
  targets::requireInTurn(event, event.turnId);
  targets::requireOwnWork(event, "home");
  // What is checked is what later readers of the log will see.
  const events::Event logged = events::Event::decode(event.encode());
  require(logged.type == event.type && logged.encode() == event.encode());
}

}  // namespace lockstep::fuzz
