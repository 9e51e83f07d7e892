#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "base/async/stream.hpp"
#include "base/async/sync.hpp"

namespace lockstep::commands {

/// What waits to be written to a command, which may read it slowly or never.
class Input {
 public:
  static constexpr size_t mostBytes = size_t{4} << 20;

  explicit Input(bool terminal) : terminal_(terminal) {}

  bool open() const { return !closed_; }
  /// A last Ctrl-D ends a pipe, as it does a terminal's input. Throws `tooLarge`.
  void add(std::string_view text);
  /// Nothing follows what has been added.
  void close();

  /// Writes until the input has ended, the command has stopped reading, or it is stopped. Then it
  /// closes the stream.
  Task<> feed(std::optional<async::Stream>& stream, std::stop_token stop);

  /// Whether this output only repeats what was typed, as a terminal does. Call it with all output.
  bool isEcho(std::string_view output);

 private:
  bool terminal_;
  bool closed_ = false;
  std::string writing_;
  std::string waiting_;
  std::string typed_;
  size_t echoed_ = 0;
  async::Condition changed_;
};

}  // namespace lockstep::commands
