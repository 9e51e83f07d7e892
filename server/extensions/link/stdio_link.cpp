#include "server/extensions/link/stdio_link.hpp"

#include <fmt/core.h>

#include <csignal>
#include <vector>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "protocol/framing.hpp"
#include "server/extensions/foreign_text.hpp"

namespace lockstep::extensions {
namespace {

constexpr size_t pipeReadBytes = size_t{64} << 10;
constexpr size_t mostQueuedBytes = size_t{32} << 20;
constexpr size_t keptErrorBytes = 2000;
constexpr std::chrono::seconds exitTimeout{2};

class StdioLink final : public Link {
 public:
  StdioLink(std::unique_ptr<sandbox::Process> process, Owner& owner, Manners manners)
      : Link(owner, std::move(manners)), process_(std::move(process)) {}

  void start() {
    spawn(readErrors());
    spawn(readOutput());
    spawn(writeInput());
  }

  std::string diagnostics() const override {
    const std::string_view errors = trim(errors_);
    if (errors.empty()) return Link::diagnostics();
    return fmt::format("{} Its standard error ends: {}", Link::diagnostics(), plainText(errors));
  }

 private:
  Task<> send(const Json& message, std::stop_token /*stop*/) override {
    if (queued_.size() > mostQueuedBytes) {
      end(fmt::format("was stopped, as it left over {} MiB of its input unread.",
                      mostQueuedBytes >> 20));
    }
    if (ended()) co_return;
    protocol::appendFrame(queued_, protocol::Framing::lines, message.dump());
    changed_.notify();
  }

  /// As MCP has it: the end of its input, then SIGTERM, then SIGKILL.
  Task<> takeLeave() override {
    leaving_ = true;
    changed_.notify();
    const std::optional<sandbox::Exit> exit = co_await exitWithin(exitTimeout);
    if (exit) co_return;
    process_->signal(SIGTERM);
    co_await exitWithin(std::chrono::seconds(1));
  }

  void onEnd() override { process_->signal(SIGKILL); }

  Task<> release() override {
    process_.reset();
    co_return;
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

  Task<> writeInput() {
    std::optional<async::Stream>& input = process_->streams().input;
    try {
      while (input && !(leaving_ && queued_.empty())) {
        const std::string bytes = std::exchange(queued_, {});
        if (bytes.empty()) {
          co_await changed_.wait(endToken());
        } else {
          co_await input->writeAll(bytes, endToken());
        }
      }
    } catch (const Failure&) {
      // It has gone, and the reader will say how.
      queued_.clear();
    }
    input.reset();
  }

  Task<> readOutput() {
    std::optional<async::Stream>& output = process_->streams().output;
    protocol::FrameDecoder decoder(protocol::Framing::lines, maxMessageBytes);
    std::vector<char> buffer(pipeReadBytes);
    try {
      while (output && !ended()) {
        const size_t count = co_await output->readSome(buffer, endToken());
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
        co_await receive(std::move(frame->body));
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
        // A program that logs without end then waits for us, and not we for it.
        co_await async::sleep(std::chrono::milliseconds(2), endToken());
      }
    } catch (const Failure&) {
      errors.reset();
    }
    errorsEnded_ = true;
    changed_.notify();
  }

  std::unique_ptr<sandbox::Process> process_;
  std::string queued_;
  std::string errors_;
  bool errorsEnded_ = false;
  bool leaving_ = false;
  async::Condition changed_;
};

}  // namespace

std::shared_ptr<Link> linkToProcess(std::unique_ptr<sandbox::Process> process, Link::Owner& owner,
                                    Link::Manners manners) {
  auto link = std::make_shared<StdioLink>(std::move(process), owner, std::move(manners));
  link->start();
  return link;
}

}  // namespace lockstep::extensions
