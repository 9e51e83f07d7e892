#include "sandbox/docker/container.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <csignal>

#include "base/digest.hpp"
#include "base/failure.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "sandbox/docker/network.hpp"
#include "sandbox/docker/scripts.hpp"

namespace lockstep::sandbox::docker {
namespace {

constexpr std::chrono::seconds startLimit(120);
constexpr std::chrono::seconds keeperLimit(20);

/// A container is Linux, where these have other numbers than on macOS.
std::string portableSignal(int number) {
  switch (number) {
    case SIGUSR1: return "USR1";
    case SIGUSR2: return "USR2";
    case SIGSTOP: return "STOP";
    case SIGCONT: return "CONT";
    default: return std::to_string(number);
  }
}

}  // namespace

Container::Container(Engine engine) : engine_(std::move(engine)), name_(engine_.newName()) {}

Task<std::shared_ptr<Container>> Container::start(Engine engine, std::string image, Words options,
                                                  std::stop_token stop) {
  auto container = std::make_shared<Container>(std::move(engine));
  const Words& confinement = container->engine_.confinement();
  Words words = {"run",
                 "--interactive",
                 "--rm",
                 "--pull=never",
                 "--log-driver=none",
                 "--no-healthcheck",
                 "--init=false",
                 "--stop-timeout=0",
                 "--workdir=/",
                 "--entrypoint=/bin/sh",
                 "--name=" + container->name_};
  words.insert(words.end(), confinement.begin(), confinement.end());
  words.insert(words.end(), options.begin(), options.end());
  words.insert(words.end(), {"--", image, "-c", scripts::keeper});
  container->client_ = container->engine_.attach(words, Output::joined);

  const async::Deadline deadline(stop, startLimit);
  const std::optional<std::string> answer = co_await container->ask("ping", "", deadline.token());
  if (answer) co_return container;
  co_await container->remove();
  async::throwIfCancelled(stop);
  throw Failure(
      Fault::sandboxUnavailable,
      "The container did not start: " +
          (deadline.expired() ? "it took too long"
                              : container->engine_.explain(complaintIn(container->noise_))));
}

void Container::tell(const std::string& line) {
  std::optional<async::Stream>& input = client_->streams().input;
  // A keeper that has let a whole pipe fill up is stuck.
  if (input && ::write(input->fd(), line.data(), line.size()) < 0) input.reset();
}

Task<std::optional<std::string>> Container::ask(std::string verb, std::string arguments,
                                                std::stop_token stop) {
  constexpr size_t mostNoise = 8192;
  const std::string tag = randomHex(4);
  try {
    const async::Mutex::Guard guard = co_await asking_.lock(stop);
    tell(fmt::format("{} {} {}\n", verb, tag, arguments));
    while (true) {
      const std::optional<std::string> line =
          co_await readLine(client_->streams().output.value(), stop);
      if (!line) co_return std::nullopt;
      if (line->starts_with(tag)) co_return std::string(trim(line->substr(tag.size())));
      noise_ = std::string(utf8Suffix(noise_, mostNoise)) + *line + '\n';
    }
  } catch (const Failure&) {
    co_return std::nullopt;
  }
}

Task<bool> Container::answers() {
  if (removed_) co_return false;
  const async::Deadline deadline(std::stop_token(), keeperLimit);
  const std::optional<std::string> answer = co_await ask("ping", "", deadline.token());
  co_return answer.has_value();
}

Task<> Container::remove() {
  const async::Mutex::Guard guard = co_await removing_.lock();
  if (std::exchange(removed_, true)) co_return;
  namespaces_.clear();
  client_->streams().input.reset();
  const async::Deadline patience(std::stop_token(), std::chrono::seconds(5));
  try {
    const Exit exit = co_await client_->wait(patience.token());
    if (exit.code == 0) co_return;
  } catch (const Cancelled&) {
    client_->signal(SIGKILL);
  }
  co_await engine_.remove(name_);
}

Task<> Container::beginLaunch(std::stop_token stop) {
  while (sweeping_ > 0) co_await phaseChanged_.wait(stop);
  ++launching_;
}

void Container::endLaunch(std::optional<int> command) {
  if (command) running_.insert(*command);
  --launching_;
  phaseChanged_.notify();
}

void Container::signal(int command, int number) {
  tell(fmt::format("signal {} {}\n", portableSignal(number), command));
}

Task<bool> Container::sweepAfter(int command) {
  running_.erase(command);
  ++sweeping_;
  const ScopeExit swept([this] {
    --sweeping_;
    phaseChanged_.notify();
  });
  while (launching_ > 0) co_await phaseChanged_.wait();
  if (!removed_) {
    std::string spared;
    for (const int other : running_) spared += fmt::format(" {}", other);
    const async::Deadline deadline(std::stop_token(), keeperLimit);
    const std::optional<std::string> answer = co_await ask("sweep", spared, deadline.token());
    if (answer) co_return true;
  }
  co_await remove();
  co_return false;
}

Task<std::vector<int>> Container::network(std::stop_token stop) {
  if (namespaces_.empty() && !removed_) {
    const std::string process = co_await engine_.mainProcessOf(name_, stop);
    const async::Deadline deadline(stop, keeperLimit);
    const std::optional<std::string> identity = co_await ask("network", "", deadline.token());
    async::throwIfCancelled(stop);
    if (identity && namespaces_.empty()) namespaces_ = openNetworkOf(process, *identity);
  }
  std::vector<int> descriptors;
  descriptors.reserve(namespaces_.size());
  for (const Fd& one : namespaces_) descriptors.push_back(one.get());
  co_return descriptors;
}

}  // namespace lockstep::sandbox::docker
