#include "server/commands/commands.hpp"

#include <csignal>

#include "base/async/scope.hpp"
#include "server/commands/access.hpp"
#include "server/commands/jobs.hpp"
#include "server/index/replacement.hpp"

namespace lockstep::commands {
namespace {

/// What a service needs until it has gone.
struct ServiceHome {
  explicit ServiceHome(HostPortRelays& relays) : network(relays) {}

  Task<> close() {
    co_await network.close();
    co_await box.close();
  }

  OpenBox box;
  NetworkGrant network;
  std::unique_ptr<sandbox::Process> process;
  std::stop_source released;
};

/// The owner's hold on a service.
class ServiceProcess final : public sandbox::Process {
 public:
  explicit ServiceProcess(std::shared_ptr<ServiceHome> home) : home_(std::move(home)) {}
  ~ServiceProcess() override {
    home_->process->signal(SIGKILL);
    home_->released.request_stop();
  }

  sandbox::Streams& streams() override { return home_->process->streams(); }
  void signal(int number) override { home_->process->signal(number); }
  Task<sandbox::Exit> wait(std::stop_token stop) override {
    return home_->process->wait(std::move(stop));
  }

 private:
  std::shared_ptr<ServiceHome> home_;
};

/// Kills it if a file that is hidden from it is replaced, and cleans up once it is released.
Task<> tendService(std::shared_ptr<ServiceHome> home, std::vector<index::SensitivePath> masks) {
  const std::stop_token released = home->released.get_token();
  async::Condition never;
  try {
    if (!masks.empty()) {
      co_await index::awaitReplacement(std::move(masks), released);
      home->process->signal(SIGKILL);
    }
    co_await never.wait(released);
  } catch (const Failure&) {
    home->process->signal(SIGKILL);
  }
  co_await home->process->wait(std::stop_token());
  co_await home->close();
}

}  // namespace

struct Commands::State {
  explicit State(const Services& services) : launcher(services), jobs(launcher) {}

  Launcher launcher;
  Jobs jobs;
  async::TaskGroup tending;
  std::stop_source stopping;
};

Commands::Commands(const Services& services) : state_(std::make_unique<State>(services)) {}

Commands::~Commands() = default;

Task<Status> Commands::status() { return state_->launcher.status(state_->stopping.get_token()); }

Task<std::vector<config::Check>> Commands::checks() {
  const Status found = co_await status();
  co_return found.checks();
}

Launcher& Commands::launcher() { return state_->launcher; }

Jobs& Commands::jobs() { return state_->jobs; }

Task<std::unique_ptr<sandbox::Process>> Commands::startService(Service service,
                                                               std::stop_token stop) {
  Launcher& launcher = state_->launcher;
  co_await launcher.require(stop);
  const Access access = co_await resolveAccess(launcher.services(), service.permissions);
  launcher.requireSupported(access.extra);
  LaunchRequest request;
  request.permissions = access.extra;
  request.workspaceWritable = service.workspaceWritable;
  request.unsaved = Unsaved::ignored;
  LaunchPlan plan = co_await launcher.plan(request, stop);
  plan.policy.read.insert(plan.policy.read.end(), service.code.begin(), service.code.end());

  sandbox::Command command;
  command.argv = std::move(service.argv);
  command.environment = std::move(service.environment);
  command.environment.merge(plan.environment);
  command.cwd = service.cwd.empty() ? plan.policy.roots.front() : service.cwd;
  command.pipeInput = true;
  command.output = sandbox::Output::separate;

  const auto home = std::make_shared<ServiceHome>(launcher.hostPortRelays());
  home->box = launcher.openBox(nullptr, service.name);
  const auto launch = [&]() -> Task<> {
    const NetworkWants wants = launcher.relayed(access.extra);
    const NetworkGrant::Observer observer = NetworkGrant::reportRefusals(service.name);
    if (!wants.empty()) co_await home->box.box->prepareNetwork(plan.policy, command, stop);
    co_await home->network.open(*home->box.box, wants, command.environment, observer, stop);
    home->process = co_await home->box.box->launch(plan.policy, std::move(command), stop);
  };
  co_await async::onFailure(launch(), home->close());
  state_->tending.spawn(tendService(home, std::move(plan.masks)));
  co_return std::make_unique<ServiceProcess>(home);
}

Task<> Commands::closeSession(call::SessionContext& session) {
  return state_->jobs.closeSession(session);
}

Task<> Commands::shutdown() {
  state_->stopping.request_stop();
  co_await state_->tending.join();
  co_await state_->launcher.shutdown();
}

}  // namespace lockstep::commands
