#pragma once

#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "base/async/stream.hpp"
#include "server/call/session_context.hpp"
#include "server/front/terminal/terminal.hpp"

namespace lockstep::terminal {

/// Puts approvals to the user at the terminal.
class Asker {
 public:
  /// Null unless both standard input and standard error are a terminal.
  static std::unique_ptr<Asker> open(Terminal& errors);
  Asker(Fd keyboard, Terminal& errors) : keyboard_(std::move(keyboard)), errors_(errors) {}

  /// `question` is the data of `approval.requested`, with its large strings read back in.
  Task<call::Consent> ask(Json question, std::stop_token stop);

 private:
  /// Nothing at the end of input.
  Task<std::optional<std::string>> readLine(std::string prompt, std::stop_token stop);
  Task<call::Consent> chooseHunks(const Json& question, std::stop_token stop);

  async::Stream keyboard_;
  Terminal& errors_;
};

}  // namespace lockstep::terminal
