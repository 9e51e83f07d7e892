#include "server/commands/jobs.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/digest.hpp"
#include "base/failure.hpp"

namespace lockstep::commands {
namespace {

Task<> finishInBackground(call::SessionContext& session, std::shared_ptr<Job> job,
                          std::stop_token stop) {
  // The call's own result comes first.
  co_await async::yield();
  try {
    co_await job->finish(std::move(stop));
  } catch (const Failure& failure) {
    session.notice(call::Level::error, failure.what());
  }
  session.record(job->ending());
}

bool hasEnded(const std::shared_ptr<Job>& job) { return !job->running(); }

}  // namespace

Jobs::SessionJobs& Jobs::jobsOf(call::SessionContext& session) {
  SessionJobs& jobs = sessions_[session.id()];
  if (jobs.box.box && jobs.box.kind != launcher_.boxKind())
    jobs.formerBoxes.push_back(std::move(jobs.box));
  if (!jobs.box.box) {
    jobs.box = launcher_.openBox(
        [&session](const std::string& text) { session.notice(call::Level::info, text); });
  }
  return jobs;
}

Task<Json> Jobs::run(call::SessionContext& session, JobSpec spec, std::stop_token stop) {
  Job job(launcher_, session, std::move(spec));
  co_await job.start(jobsOf(session).box, stop);
  co_await job.finish(stop);
  co_return job.takeResult(job.spec().resultBytes);
}

Task<Json> Jobs::runInBackground(call::SessionContext& session, JobSpec spec,
                                 std::stop_token stop) {
  constexpr size_t mostKept = 4 * mostRunning;
  requireRoom(session);
  SessionJobs& jobs = jobsOf(session);
  // Not a count, which would start again when a session is resumed.
  spec.handle = "job-" + randomHex(3);
  const auto job = std::make_shared<Job>(launcher_, session, std::move(spec));
  co_await job->start(jobs.box, stop);

  const auto oldest = std::ranges::find_if(jobs.background, hasEnded);
  if (jobs.background.size() >= mostKept && oldest != jobs.background.end()) {
    jobs.background.erase(oldest);
  }
  jobs.background.push_back(job);
  jobs.finishing.spawn(finishInBackground(session, job, jobs.closing.get_token()));
  co_await job->awaitFirstNews(stop);
  co_return job->takeResult(job->spec().resultBytes);
}

Task<std::optional<ReadablePlace>> Jobs::findReadable(call::SessionContext& session, Path path,
                                                      std::stop_token stop) {
  const Status status = co_await launcher_.status(stop);
  if (!status.available) co_return std::nullopt;
  co_await launcher_.require(stop);
  LaunchRequest request;
  request.unsaved = Unsaved::ignored;
  const LaunchPlan plan = co_await launcher_.plan(request, stop);
  const std::vector<sandbox::Region> regions =
      co_await jobsOf(session).box.box->regions(plan.policy, stop);
  co_return co_await async::offload([&] { return commands::findReadable(regions, path); });
}

size_t Jobs::running(const call::SessionContext& session) const {
  const auto found = sessions_.find(session.id());
  if (found == sessions_.end()) return 0;
  const std::vector<std::shared_ptr<Job>>& all = found->second.background;
  return all.size() - static_cast<size_t>(std::ranges::count_if(all, hasEnded));
}

void Jobs::requireRoom(const call::SessionContext& session) const {
  if (running(session) < mostRunning) return;
  throw Failure(Fault::tooLarge,
                fmt::format("{} background commands are running already. End one first, with its "
                            "`handle` and a `signal`.",
                            mostRunning));
}

std::shared_ptr<Job> Jobs::find(const call::SessionContext& session,
                                const std::string& handle) const {
  if (const auto found = sessions_.find(session.id()); found != sessions_.end()) {
    for (const std::shared_ptr<Job>& job : found->second.background) {
      if (job->spec().handle == handle) return job;
    }
  }
  throw Failure(Fault::notFound,
                fmt::format("This session has no background command \"{}\". They end when the "
                            "session is closed; start it again.",
                            handle));
}

Task<> Jobs::closeSession(call::SessionContext& session) {
  auto node = sessions_.extract(session.id());
  if (node.empty()) co_return;
  SessionJobs& jobs = node.mapped();
  jobs.closing.request_stop();
  co_await jobs.finishing.join();
  jobs.background.clear();
  for (OpenBox& box : jobs.formerBoxes) co_await box.close();
  co_await jobs.box.close();
}

}  // namespace lockstep::commands
