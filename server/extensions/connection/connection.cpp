#include "server/extensions/connection/connection.hpp"

#include <fmt/format.h>

#include "server/extensions/foreign_text.hpp"

namespace lockstep::extensions {
namespace {

constexpr std::chrono::seconds floodWindow{10};
constexpr size_t floodMessages = 10'000;
constexpr size_t floodBytes = size_t{128} << 20;

}  // namespace

Connection::Connection(Options options)
    : peer_(*this, std::move(options.dialect)), toleratedGarbage_(options.toleratedGarbage) {
  peer_.onUnreadable = [this](std::string_view text) { noteGarbage(text); };
  peer_.onMessage = [this](bool awaited) {
    if (awaited) {
      garbageCount_ = 0;
      firstGarbage_.clear();
    } else {
      countTraffic(1, 0);
    }
  };
}

void Connection::end(const std::string& reason) {
  if (ended()) return;
  peer_.close(reason);
  onEnd();
}

std::string Connection::diagnostics() const {
  if (firstGarbage_.empty()) return {};
  return fmt::format(" It printed something that is not JSON-RPC: {}", firstGarbage_);
}

Task<> Connection::close() {
  if (!ended()) co_await disconnect();
  end("was shut down.");
  co_await tasks_.join();
  co_await peer_.finish();
}

void Connection::countTraffic(size_t messages, size_t bytes) {
  const auto now = std::chrono::steady_clock::now();
  if (now - windowStart_ > floodWindow) {
    windowStart_ = now;
    windowMessages_ = windowBytes_ = 0;
  }
  windowMessages_ += messages;
  windowBytes_ += bytes;
  if (windowMessages_ > floodMessages || windowBytes_ > floodBytes) {
    end(fmt::format("was stopped for a flood of output: over {} messages or {} MiB in {} s.",
                    floodMessages, floodBytes >> 20, floodWindow.count()));
  }
}

void Connection::noteGarbage(std::string_view text) {
  if (firstGarbage_.empty()) firstGarbage_ = plainLine(text, 200);
  if (++garbageCount_ <= toleratedGarbage_) return;
  end(fmt::format("was stopped for printing what is not JSON-RPC, such as: {}", firstGarbage_));
}

}  // namespace lockstep::extensions
