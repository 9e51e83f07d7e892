#include "server/remote/link.hpp"

#include <poll.h>
#include <sys/socket.h>

#include "base/failure.hpp"

namespace lockstep::remote {
namespace {

/// Room for the longest line of a log, escaped once more.
constexpr size_t largestFrameBytes = size_t{512} << 20;

Task<Json> outcomeOf(const protocol::Peer::RequestHandler& handler, const JsonReader& params,
                     std::stop_token stop) {
  Json outcome;
  try {
    Json value = co_await handler(params, stop);
    outcome.set("value", std::move(value));
  } catch (const Failure& failure) {
    outcome.set("fault", faultName(failure.fault())).set("message", failure.what());
  } catch (const std::exception& error) {
    outcome.set("fault", faultName(Fault::ioError)).set("message", error.what());
  }
  co_return outcome;
}

}  // namespace

struct Link::Awaited {
  async::Deferred<Json> answer;
  std::optional<Failure> failure;
  bool overdue = false;
};

Link::Link(Fd socket, std::string name)
    : name_(std::move(name)),
      socket_(socket.get()),
      peer_(std::move(socket), Fd::duplicate(socket_), {.frameLimit = largestFrameBytes}) {
  // Going on without a message would leave the two sides disagreeing.
  peer_.onProblem = [this](const std::string& /*method*/, const std::string& message) {
    peer_.close(message);
  };
}

bool Link::alive() const {
  pollfd state{socket_, POLLIN, 0};
  return !peer_.closed() && (::poll(&state, 1, 0) <= 0 || (state.revents & POLLHUP) == 0);
}

void Link::answer(std::string method, protocol::Peer::RequestHandler handler) {
  peer_.onRequest(std::move(method),
                  [handler = std::move(handler)](const JsonReader& params, std::stop_token stop) {
                    return outcomeOf(handler, params, std::move(stop));
                  });
}

Task<Json> Link::ask(std::string method, Json params, std::stop_token stop) {
  Json outcome;
  try {
    outcome = co_await peer_.request(std::move(method), std::move(params), stop);
  } catch (const protocol::RpcError& error) {
    throw Failure(Fault::ioError, error.what());
  }
  if (outcome.contains("fault"))
    throw Failure(faultNamed(outcome["fault"].text()), outcome["message"].text());
  co_return std::move(outcome.edit("value"));
}

Task<> Link::askFor(std::shared_ptr<Awaited> awaited, std::string method, Json params) {
  Json answer;
  try {
    answer = co_await ask(std::move(method), std::move(params), std::stop_token());
  } catch (const Failure& failure) {
    awaited->failure = failure;
  }
  if (awaited->overdue) --overdue_;
  awaited->answer.set(std::move(answer));
}

Task<std::optional<Json>> Link::askWithin(async::Duration patience, std::string method, Json params,
                                          std::stop_token stop) {
  if (stalled()) co_return std::nullopt;
  const auto awaited = std::make_shared<Awaited>();
  spawn(askFor(awaited, std::move(method), std::move(params)));
  const async::Deadline deadline(stop, patience);
  std::optional<Json> answer;
  try {
    answer.emplace(co_await awaited->answer.take(deadline.token()));
  } catch (const Cancelled&) {
    if (!deadline.expired()) throw;
  }
  if (!awaited->answer.isSet()) {
    awaited->overdue = true;
    ++overdue_;
    co_return std::nullopt;
  }
  if (!answer) answer.emplace(co_await awaited->answer.take());
  if (awaited->failure) throw Failure(*awaited->failure);
  co_return answer;
}

Task<> Link::untilClosed(std::stop_token stop) {
  async::Condition closed;
  const auto wake = [&] { closed.notify(); };
  const std::stop_callback onClose(peer_.closeToken(), wake);
  while (!peer_.closed()) co_await closed.wait(stop);
}

Task<> Link::run() {
  co_await peer_.serve();
  co_await peer_.finish();
  // The other side learns of the end now, whoever still points to this.
  ::shutdown(socket_, SHUT_RDWR);
  co_await tasks_.join();
}

}  // namespace lockstep::remote
