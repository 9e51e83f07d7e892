#include "server/targets/pod.hpp"

#include <fmt/format.h>

#include "base/async/sync.hpp"
#include "base/digest.hpp"
#include "base/text.hpp"
#include "sandbox/host.hpp"
#include "sandbox/outside.hpp"

namespace lockstep::targets {

using namespace std::chrono_literals;

Pod::Pod(const far::Home& home, Target target)
    : home_(home),
      target_(std::move(target)),
      cluster_(target_.cluster.value_or(Cluster())),
      job_("lockstep-" + randomHex(6)) {}

std::vector<std::string> Pod::commandOf(const std::vector<std::string>& words) const {
  std::vector<std::string> command = {"kubectl"};
  if (cluster_.context) command.push_back("--context=" + *cluster_.context);
  if (cluster_.space) command.push_back("--namespace=" + *cluster_.space);
  command.insert(command.end(), words.begin(), words.end());
  return command;
}

/// Null if it prints no JSON.
Task<Json> Pod::kubectl(std::vector<std::string> words, std::string input, std::stop_token stop) {
  const std::optional<Path> program = sandbox::findHostProgram("kubectl", home_.untrusted());
  if (!program) {
    throw Failure(Fault::notFound,
                  "There is no kubectl on PATH (one inside the workspace does not count). Install "
                  "it, and check that it reaches the cluster.");
  }
  sandbox::Command command{.argv = commandOf(words), .environment = home_.environment()};
  command.argv.front() = *program;
  const std::unique_ptr<sandbox::Process> process = sandbox::startOutsideOnHost(std::move(command));
  try {
    if (!input.empty()) co_await process->streams().input->writeAll(input, stop);
  } catch (const Failure&) {
    async::throwIfCancelled(stop);  // Otherwise it has ended, and says why.
  }
  process->streams().input.reset();
  const sandbox::Captured run = co_await sandbox::capture(*process, 60s, stop);
  if (run.succeeded()) co_return Json::tryParse(run.output).value_or(Json());
  const std::string errors = home_.redacted(run.errors);
  const std::string_view lastLine = split(trim(errors), '\n').back();
  throw Failure(Fault::ioError,
                fmt::format("`kubectl {} {}` failed: \"{}\".", words.at(0), words.at(1),
                            run.timedOut ? "no answer" : printable(firstLine(lastLine, 600))));
}

Task<PodState> Pod::look(bool askJob, std::stop_token stop) {
  std::vector<std::string> words = {"get", "pods", "--output=json",
                                    fmt::format("--selector={}={}", jobLabel, job_)};
  const Json pods = co_await kubectl(words, "", stop);
  if (const Json& pod = pods["items"].item(0); pod.isObject()) {
    pod_ = pod["metadata"]["name"].text();
    PodState state = stateOfPod(pod, cluster_);
    if (state.phase != PodState::Phase::missing) co_return state;
  }
  if (!askJob) co_return PodState();
  words = {"get", "job", job_, "--output=json", "--ignore-not-found"};
  const Json job = co_await kubectl(words, "", stop);
  Json refusals;
  words = {"get", "events", "--output=json",
           "--field-selector=reason=FailedCreate,involvedObject.name=" + job_};
  if (pod_.empty()) refusals = co_await kubectl(words, "", stop);
  co_return stateOfJob(job, refusals);
}

Task<PodState> Pod::create(std::stop_token stop) {
  const std::vector<std::string> words = {"create", "--filename=-", "--validate=false"};
  try {
    co_await kubectl(words, jobManifest(target_, job_).dump(), stop);
  } catch (const Failure& failure) {
    if (!matchesWildcard("*exceeded quota*", failure.what())) throw;
    co_return PodState{PodState::Phase::overQuota,
                       fmt::format("Waiting for room in the quota. {}", failure.what())};
  }
  co_return PodState();
}

Task<std::vector<std::string>> Pod::start(Progress tell, std::stop_token stop) {
  using enum PodState::Phase;
  const auto giveUpAt = std::chrono::steady_clock::now() + target_.deadline;
  PodState::Phase told = missing;
  bool made = false;
  constexpr int mostFailuresInARow = 5;
  int looks = 0;
  int failures = 0;
  for (async::Duration pause = 500ms;; pause = std::min<async::Duration>(pause * 3 / 2, 15s)) {
    PodState state;
    if (made) {
      // Many attempts may be waiting for a quota, and each kubectl costs processor time.
      const bool askJob = told != overQuota || ++looks % 16 == 0;
      try {
        state = co_await look(askJob, stop);
        failures = 0;
      } catch (const Failure&) {
        // A wait of hours should outlast a moment without the API server.
        if (stop.stop_requested() || ++failures == mostFailuresInARow) throw;
      }
    } else {
      state = co_await create(stop);
      made = state.phase != overQuota;
    }
    if (state.phase == running) break;
    if (state.phase == ended) state = {failed, "The pod ended before it could be reached."};
    if (state.phase == failed) throw Failure(Fault::ioError, state.message);
    if (!state.message.empty() && std::exchange(told, state.phase) != state.phase)
      tell(state.message);
    if (std::chrono::steady_clock::now() > giveUpAt)
      throw Failure(Fault::ioError, "No pod has started within the target's `deadline`.");
    co_await async::sleep(pause, stop);
  }
  std::vector<std::string> words = holdingPrefix();
  words.insert(words.begin(), {"exec", "--stdin", "--container=lockstep", pod_, "--"});
  co_return commandOf(words);
}

Task<std::optional<std::string>> Pod::whyLost() {
  const std::stop_token never;
  // The kubelet and the Job's controller each take a moment to report.
  const async::Deadline patience(never, 15s);
  try {
    while (true) {
      const PodState state = co_await look(true, patience.token());
      if (state.phase == PodState::Phase::failed) co_return state.message;
      if (state.phase == PodState::Phase::ended) break;
      co_await async::sleep(1s, patience.token());
    }
  } catch (const Failure&) {
    co_return std::nullopt;
  }
  co_return std::nullopt;
}

Task<> Pod::remove() {
  const std::stop_token never;
  const async::Deadline patience(never, 15s);
  const std::vector<std::string> words = {"delete", "job", job_, "--ignore-not-found",
                                          "--wait=false"};
  try {
    co_await kubectl(words, "", patience.token());
  } catch (const Failure&) {
    co_return;
  }
}

}  // namespace lockstep::targets
