#pragma once

#include <memory>
#include <optional>

#include "sandbox/docker/container.hpp"
#include "sandbox/docker/plan.hpp"
#include "sandbox/docker/publish.hpp"

namespace lockstep::sandbox::docker {

/// No command runs in a container that was made for another policy: one that no longer fits, or
/// that has died, is replaced.
class ContainerBox final : public Box {
 public:
  ContainerBox(Engine engine, Host host, Options options, BoxOptions folders);

  Task<std::unique_ptr<Process>> launch(const Policy& policy, Command command,
                                        std::stop_token stop) override;
  Task<std::vector<Region>> regions(const Policy& policy, std::stop_token stop) override;
  std::vector<std::string> shell() const override;
  Task<> prepareNetwork(const Policy& policy, const Command& command,
                        std::stop_token stop) override;
  Task<Fd> openSocket(int family, std::stop_token stop) override;
  Task<> close() override;

 private:
  Task<> provide(const Policy& policy, bool service, std::stop_token stop);
  Task<> make(Plan plan, Path root, std::stop_token stop);
  Task<> setUp(std::shared_ptr<Container> container, Path folder, std::stop_token stop) const;
  Environment environmentFor(const Environment& given, const Plan& plan) const;
  Task<std::vector<int>> requireNetwork(std::stop_token stop);

  Engine engine_;
  Host host_;
  Options options_;
  BoxOptions folders_;
  async::Mutex making_;
  /// While there is one, `plan_` is what it was made from.
  std::shared_ptr<Container> container_;
  std::optional<Plan> plan_;
  PublishedPorts ports_;
};

}  // namespace lockstep::sandbox::docker
