#include "server/extensions/program.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "server/extensions/foreign_text.hpp"
#include "server/extensions/variables.hpp"

namespace lockstep::extensions {
namespace {

constexpr std::chrono::seconds pingTimeout{3};

double inSeconds(std::chrono::milliseconds time) {
  return std::chrono::duration<double>(time).count();
}

Task<> closeConnection(std::shared_ptr<Connection> connection) { co_await connection->close(); }

}  // namespace

void Program::start() {
  if (up() || starting_ || closing_.stop_requested()) return;
  if (failure_ && std::chrono::steady_clock::now() < retryAt_) return;
  closeInBackground(std::exchange(connection_, nullptr));
  starting_ = true;
  tasks_.spawn(launch());
}

Task<> Program::launch() {
  // The caller of `start` may be in the middle of logging an event.
  co_await async::yield();
  async::Deadline deadline(closing_.get_token());
  std::shared_ptr<Connection> connection;
  try {
    const ProgramSpec resolved = withVariables(spec_, services_, secrets_);
    connection = co_await connect(resolved, deadline.token());
    deadline.restart(spec_.startTimeout);
    co_await handshake(*connection, deadline.token());
    connection_ = std::exchange(connection, nullptr);
    everStarted_ = true;
    mayBeStuck_ = false;
    failure_.reset();
    failedStarts_ = 0;
  } catch (const Cancelled&) {
    noteFailedStart(namedFailure(
        Fault::ioError,
        fmt::format("did not start within {:g} s (`startTimeout`).{}",
                    inSeconds(spec_.startTimeout), connection ? connection->diagnostics() : "")));
  } catch (const protocol::RpcError& error) {
    noteFailedStart(
        namedFailure(Fault::ioError,
                     fmt::format("refused to start: {}", plainText(error.what(), maxErrorBytes))));
  } catch (const Failure& failure) {
    noteFailedStart(namedFailure(
        failure.fault() == Fault::invalidArguments ? Fault::ioError : failure.fault(),
        fmt::format("could not start{} {}", connection ? ": it" : ".", failure.what())));
  } catch (const std::exception& error) {
    noteFailedStart(namedFailure(Fault::ioError, fmt::format("could not start. {}", error.what())));
  }
  if (connection) connection->end("could not start.");
  closeInBackground(std::move(connection));
  starting_ = false;
  startEnded_.notify();
}

void Program::noteFailedStart(Failure failure) {
  constexpr int mostDoublings = 5;
  failure_ = std::move(failure);
  retryAt_ = std::chrono::steady_clock::now() +
             std::chrono::seconds(1 << std::min(failedStarts_++, mostDoublings));
}

void Program::closeInBackground(std::shared_ptr<Connection> connection) {
  if (connection) tasks_.spawn(closeConnection(std::move(connection)));
}

Task<> Program::awaitStart(std::stop_token stop) {
  while (starting_) co_await startEnded_.wait(stop);
}

Task<> Program::stopIfStuck(std::stop_token stop) {
  const std::shared_ptr<Connection> connection = connection_;
  const async::Deadline limit(stop, pingTimeout);
  try {
    co_await connection->peer().request(pingMethod(), withMetadata(Json::object()), limit.token());
  } catch (const protocol::RpcError&) {
    // An error response also shows that it is alive.
    mayBeStuck_ = false;
  } catch (const Failure&) {
    async::throwIfCancelled(stop);
    connection->end("was stopped, as it no longer answered.");
  }
  mayBeStuck_ = false;
}

Task<std::shared_ptr<Connection>> Program::ensureStarted(std::stop_token stop) {
  if (up() && mayBeStuck_) co_await stopIfStuck(stop);
  start();
  co_await awaitStart(stop);
  if (failure_) throw Failure(*failure_);
  if (!connection_) throw namedFailure(Fault::ioError, "was shut down.");
  co_return connection_;
}

Task<Json> Program::request(std::string method, Json params, async::Deadline& deadline,
                            Json verbatim) {
  services_.redactor.redact(params);
  for (const Json::Member& member : verbatim.members()) params.set(member.key, member.value);
  for (bool mayRetry = true;; mayRetry = false) {
    const std::shared_ptr<Connection> connection = co_await ensureStarted(deadline.token());
    deadline.restart(spec_.timeout);
    try {
      co_return co_await connection->peer().request(method, withMetadata(params), deadline.token());
    } catch (const protocol::RpcError& error) {
      const bool invalid = error.code() == protocol::rpc::invalidParams;
      throw namedFailure(invalid ? Fault::invalidArguments : Fault::ioError,
                         fmt::format("answered {} with an error: {}", method,
                                     plainText(error.what(), maxErrorBytes)));
    } catch (const Cancelled&) {
      mayBeStuck_ = true;
      if (!deadline.expired()) throw;
      throw namedFailure(Fault::ioError,
                         fmt::format("did not answer {} in time (`timeout` is {:g} s).{}", method,
                                     inSeconds(spec_.timeout), connection->diagnostics()));
    } catch (const ConnectionExpired& expired) {
      connection->end(expired.what());
      if (!mayRetry) throw namedFailure(Fault::ioError, expired.what());
      deadline.restart(spec_.startTimeout + spec_.timeout);
    } catch (const Failure& failure) {
      mayBeStuck_ = true;
      throw namedFailure(failure.fault(), failure.what());
    }
  }
}

void Program::setTools(call::Toolset tools, std::vector<std::string> warnings) {
  tools_ = std::move(tools);
  warnings_ = std::move(warnings);
}

Failure Program::namedFailure(Fault fault, std::string_view predicate) const {
  std::string message = secrets_.redacted(fmt::format("{} {}", spec_.label(), predicate));
  return {fault, services_.redactor.redacted(std::move(message))};
}

Task<> Program::close() {
  closing_.request_stop();
  co_await awaitStart(std::stop_token());
  closeInBackground(std::exchange(connection_, nullptr));
  co_await tasks_.join();
}

}  // namespace lockstep::extensions
