#pragma once

#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "base/async/stream.hpp"
#include "server/events/approvals.hpp"
#include "server/events/questions.hpp"
#include "server/front/terminal/terminal.hpp"

namespace lockstep::terminal {

/// Puts approvals and questions to the user at the terminal.
class Asker {
 public:
  /// Null unless both standard input and standard error are a terminal.
  static std::unique_ptr<Asker> open(Terminal& errors);
  Asker(Fd keyboard, Terminal& errors) : keyboard_(std::move(keyboard)), errors_(errors) {}

  /// Read the question's large strings back in first.
  Task<events::Consent> ask(events::ApprovalRequested question, std::stop_token stop);
  /// Nothing if the user skips it.
  Task<std::optional<std::string>> ask(events::QuestionAsked asked, std::stop_token stop);
  /// Nothing at the end of input.
  Task<std::optional<std::string>> askLine(std::string prompt, std::stop_token stop);
  /// Asks for a yes or a no.
  Task<bool> confirm(std::string question, std::stop_token stop);
  /// A line that the user types unasked. Nothing at the end of input.
  Task<std::optional<std::string>> nextLine(std::stop_token stop);

 private:
  /// What is typed before a question could be read is no answer to it.
  Task<> dropEarlyInput(std::stop_token stop);
  /// Nothing at the end of input.
  Task<std::optional<std::string>> readLine(std::string prompt, std::stop_token stop);
  Task<events::Consent> chooseHunks(const std::vector<events::OfferedHunk>& hunks,
                                    std::stop_token stop);

  async::Stream keyboard_;
  Terminal& errors_;
};

}  // namespace lockstep::terminal
