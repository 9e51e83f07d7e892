#include "sandbox/backends.hpp"
#include "sandbox/supervised.hpp"

namespace lockstep::sandbox {
namespace {

class Unconfined final : public Backend {
 public:
  explicit Unconfined(const Host& host) : supervisor_(host.storage), host_(host) {}

  std::string name() const override { return "none"; }

  Task<Probe> probe(const Policy& policy, const BoxOptions& options,
                    std::stop_token stop) override {
    co_await tryLaunch(*this, policy, options, std::move(stop));
    Probe result;
    result.available = true;
    result.reason = "The sandbox is off: commands run with all of your rights.";
    result.fix = "Remove \"none\" from sandbox.backend, unless this machine is itself disposable.";
    co_return result;
  }

  std::unique_ptr<Box> open(BoxOptions options) override {
    return std::make_unique<OpenBox>(*this, std::move(options));
  }

 private:
  class OpenBox final : public Box {
   public:
    OpenBox(const Unconfined& backend, BoxOptions options)
        : backend_(backend), options_(std::move(options)) {}

    Task<std::unique_ptr<Process>> launch(const Policy& /*policy*/, Command command,
                                          std::stop_token stop) override {
      const Supervision plain;
      co_return co_await backend_.supervisor_.launch(plain, std::move(command), std::move(stop));
    }

    Task<std::vector<Region>> regions(const Policy& policy, std::stop_token /*stop*/) override {
      co_return regionsWithoutMounts(policy, backend_.host_, options_);
    }

    std::vector<std::string> shell() const override { return findShell(backend_.host_); }

   private:
    const Unconfined& backend_;
    BoxOptions options_;
  };

  Supervisor supervisor_;
  Host host_;
};

}  // namespace

std::unique_ptr<Backend> makeUnconfined(const Host& host) {
  return std::make_unique<Unconfined>(host);
}

}  // namespace lockstep::sandbox
