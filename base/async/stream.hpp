#pragma once

#include <memory>
#include <span>
#include <stop_token>
#include <string_view>

#include "base/async/task.hpp"
#include "base/fd.hpp"

namespace lockstep::async {

/// A pipe, socket or terminal on the loop, for one reader and one writer at a time. Every wait
/// throws `Cancelled` if stopped first; the stream must outlive its waits.
class Stream {
 public:
  /// Makes the descriptor non-blocking, and puts that back on closing.
  explicit Stream(Fd fd);
  Stream(Stream&& other) noexcept;
  Stream& operator=(Stream&& other) noexcept;
  ~Stream();

  int fd() const;

  /// Waits for at least one byte; 0 is the end. Others get to run between reads.
  Task<size_t> readSome(std::span<char> buffer, std::stop_token stop = {});
  Task<> writeAll(std::string_view bytes, std::stop_token stop = {});

  /// May end early, so follow it with a non-blocking call.
  Task<> readable(std::stop_token stop = {});
  Task<> writable(std::stop_token stop = {});

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lockstep::async
