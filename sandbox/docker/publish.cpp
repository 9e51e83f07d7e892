#include "sandbox/docker/publish.hpp"

#include <fmt/format.h>
#include <sys/socket.h>

#include "base/async/scope.hpp"
#include "base/failure.hpp"
#include "sandbox/docker/exec.hpp"
#include "sandbox/docker/scripts.hpp"

namespace lockstep::sandbox::docker {
namespace {

Task<> sendInward(async::Stream& client, Process& relay, async::Deadline& connection) {
  std::optional<async::Stream>& input = relay.streams().input;
  try {
    co_await copyStream(client, input.value(), connection.token());
  } catch (const Failure&) {
    co_return;  // What the server has already sent may still be on its way.
  }
  input.reset();
  // A shell cannot pass on half a close, so the server might wait for ever.
  connection.restart(std::chrono::seconds(30));
}

}  // namespace

Task<> PublishedPorts::open(std::vector<int> ports, std::weak_ptr<Container> container,
                            Progress progress) {
  container_ = std::move(container);
  for (const int port : ports) {
    if (acceptors_.contains(port)) continue;
    Fd socket = co_await openHostSocket(AF_INET, std::stop_token());
    const auto handler = [this, port](async::Stream& client, std::stop_token stop) {
      return relay(port, client, std::move(stop));
    };
    try {
      acceptors_.emplace(port,
                         std::make_unique<Acceptor>(std::move(socket), loopbackAddresses().front(),
                                                    static_cast<uint16_t>(port), handler));
    } catch (const Failure& failure) {
      if (reported_.insert(port).second) {
        progress(
            fmt::format("{} It is not published (sandbox.docker.publishPorts).", failure.what()));
      }
    }
  }
}

Task<> PublishedPorts::relay(int port, async::Stream& client, std::stop_token stop) {
  const std::shared_ptr<Container> container = container_.lock();
  if (!container) co_return;
  Exec exec;
  exec.command.argv = {"/bin/sh", "-c", scripts::relay, std::to_string(port)};
  exec.command.pipeInput = true;
  exec.command.output = Output::separate;
  const std::unique_ptr<Process> process = co_await execIn(container, exec, stop);
  process->streams().errors.reset();

  async::Deadline connection(stop);
  async::TaskGroup inward;
  inward.spawn(sendInward(client, *process, connection));
  const auto endInward = [&]() -> Task<> {
    connection.stop();
    co_await inward.join();
  };
  co_await async::finally(copyStream(process->streams().output.value(), client, connection.token()),
                          endInward());
}

Task<> PublishedPorts::close() {
  for (auto& entry : acceptors_) co_await entry.second->close();
  acceptors_.clear();
}

}  // namespace lockstep::sandbox::docker
