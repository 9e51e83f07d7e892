#include "server/extensions/connection/process_connection.hpp"

#include <fmt/format.h>

#include <csignal>
#include <vector>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "protocol/frame_writer.hpp"
#include "server/extensions/foreign_text.hpp"

namespace lockstep::extensions {
namespace {

constexpr size_t pipeReadBytes = size_t{64} << 10;
constexpr size_t mostQueuedBytes = size_t{32} << 20;
constexpr size_t keptErrorBytes = 2000;
constexpr std::chrono::seconds exitTimeout{2};

class ProcessConnection final : public Connection {
 public:
  ProcessConnection(std::unique_ptr<sandbox::Process> process, Options options)
      : Connection(std::move(options)),
        process_(std::move(process)),
        writer_(process_->streams().input.value(), protocol::Framing::lines) {}

  void start() {
    spawn(readErrors());
    spawn(peer().serve());
  }

  std::string diagnostics() const override {
    const std::string_view errors = trim(errors_);
    if (errors.empty()) return Connection::diagnostics();
    return fmt::format("{} Its standard error ends: {}", Connection::diagnostics(),
                       plainText(errors));
  }

 private:
  /// A failed write is not reported: the program has gone, and `serve` will say how.
  void post(protocol::Message message) override {
    if (writer_.backlog() > mostQueuedBytes) {
      end(fmt::format("was stopped, as it left over {} MiB of its input unread.",
                      mostQueuedBytes >> 20));
    }
    if (!ended()) writer_.write(std::move(message));
  }

  Task<> closeInput() {
    co_await writer_.finish(endToken());
    process_->streams().input.reset();
  }

  /// In MCP's order: the end of its input, then SIGTERM, then SIGKILL.
  Task<> disconnect() override {
    spawn(closeInput());
    const std::optional<sandbox::Exit> exit = co_await exitWithin(exitTimeout);
    if (exit) co_return;
    process_->signal(SIGTERM);
    co_await exitWithin(std::chrono::seconds(1));
  }

  void onEnd() override { process_->signal(SIGKILL); }

  Task<> finish() override {
    co_await closeInput();
    process_.reset();
  }

  Task<std::optional<sandbox::Exit>> exitWithin(async::Duration limit) {
    const async::Deadline deadline(endToken(), limit);
    try {
      const sandbox::Exit exit = co_await process_->wait(deadline.token());
      while (!errorsEnded_) co_await changed_.wait(deadline.token());
      co_return exit;
    } catch (const Failure&) {
      co_return std::nullopt;
    }
  }

  Task<> serve(protocol::Peer& /*peer*/, std::stop_token stop) override {
    std::optional<async::Stream>& output = process_->streams().output;
    protocol::FrameDecoder decoder(protocol::Framing::lines, maxMessageBytes);
    std::vector<char> buffer(pipeReadBytes);
    try {
      while (output && !ended()) {
        const size_t count = co_await output->readSome(buffer, stop);
        if (count == 0) break;
        countTraffic(0, count);
        decoder.feed({buffer.data(), count});
        co_await receiveFrames(decoder);
      }
    } catch (const Failure& failure) {
      end(fmt::format("could not be read: {}.", failure.what()));
    }
    const std::optional<sandbox::Exit> exit = co_await exitWithin(exitTimeout);
    std::string how = "closed its output.";
    if (exit && exit->signal) how = fmt::format("was ended by signal {}.", *exit->signal);
    if (exit && !exit->signal) how = fmt::format("exited with code {}.", exit->code);
    end(how + diagnostics());
  }

  Task<> receiveFrames(protocol::FrameDecoder& decoder) {
    while (!ended()) {
      std::optional<protocol::Frame> frame = decoder.next();
      if (!frame) break;
      if (frame->problem) {
        end(fmt::format("was stopped for a message of over {} MiB.", maxMessageBytes >> 20));
      } else {
        co_await peer().receive(std::move(*frame));
      }
    }
  }

  Task<> readErrors() {
    std::optional<async::Stream>& errors = process_->streams().errors;
    std::vector<char> buffer(pipeReadBytes);
    try {
      while (errors) {
        const size_t count = co_await errors->readSome(buffer, endToken());
        if (count == 0) break;
        errors_.append(buffer.data(), count);
        errors_ = std::string(utf8Suffix(errors_, keptErrorBytes));
        // Slows a program that logs without end, which would otherwise keep the event loop busy.
        co_await async::sleep(std::chrono::milliseconds(2), endToken());
      }
    } catch (const Failure&) {
      errors.reset();
    }
    errorsEnded_ = true;
    changed_.notify();
  }

  std::unique_ptr<sandbox::Process> process_;
  protocol::FrameWriter writer_;
  std::string errors_;
  bool errorsEnded_ = false;
  async::Condition changed_;
};

}  // namespace

std::shared_ptr<Connection> connectToProcess(std::unique_ptr<sandbox::Process> process,
                                             Connection::Options options) {
  auto connection = std::make_shared<ProcessConnection>(std::move(process), std::move(options));
  connection->start();
  return connection;
}

}  // namespace lockstep::extensions
