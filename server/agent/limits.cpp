#include "server/agent/limits.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/digest.hpp"

namespace lockstep::agent {

void RepeatGuard::addCall(const std::string& name, const Json& arguments, const Json& result) {
  step_ += name;
  arguments.dumpTo(step_);
  for (const auto& [key, value] : result.members()) {
    if (key != "durationMs" && key != "handle" && key != "outputFile") value.dumpTo(step_);
  }
  // Polling a command that is still running is patience.
  waiting_ = waiting_ || (arguments.contains("handle") && result["outcome"] == "running");
}

size_t RepeatGuard::endStep() {
  constexpr size_t longestCycle = 3;
  const std::string digest = digestOf(std::exchange(step_, {}));
  if (std::exchange(waiting_, false)) return 1;
  steps_.push_back(digest);
  size_t most = 1;
  for (size_t cycle = 1; cycle <= longestCycle; ++cycle) {
    size_t matching = 0;
    for (size_t at = steps_.size(); at > cycle && steps_[at - 1] == steps_[at - 1 - cycle]; --at) {
      ++matching;
    }
    if (matching % cycle == 0) most = std::max(most, 1 + matching / cycle);
  }
  return most;
}

void FlawGuard::addReply(const std::optional<std::string>& flaw) {
  inARow_ = flaw ? inARow_ + 1 : 0;
  if (!flaw || inARow_ < mostInARow) return;
  throw Failure(Fault::ioError,
                fmt::format("Stopped after {} replies in a row that could not be used. The last "
                            "time, the model {}. Check it with `lockstep doctor --live`, or choose "
                            "another.",
                            inARow_, *flaw));
}

}  // namespace lockstep::agent
