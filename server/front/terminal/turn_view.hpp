#pragma once

#include <map>
#include <string>

#include "server/events/calls.hpp"
#include "server/events/delta.hpp"
#include "server/events/messages.hpp"
#include "server/front/terminal/terminal.hpp"

namespace lockstep::terminal {

/// Such as "$0.25" or "cost unknown".
std::string costOf(const events::Spending& spent);

/// Shows a turn as it happens: text, a line for each tool, diffs, and the start and end of output.
class TurnView {
 public:
  TurnView(Terminal& out, Terminal& errors) : out_(out), errors_(errors) {}

  /// The turn's changes are not in the user's files.
  bool inDraft = false;

  void show(const events::Event& event);
  void show(const events::Delta& delta);

 private:
  struct ShownCall {
    std::string description;
    /// The diff that its approval showed, which need not be shown twice.
    std::string previewed;
    size_t outputLines = 0;
    size_t outputBytes = 0;
    bool outputCut = false;
  };

  void showOutput(ShownCall& call, std::string_view text);
  void showResult(const events::ToolFinished& finished);

  Terminal& out_;
  Terminal& errors_;
  std::map<std::string, ShownCall> calls_;
  std::string lastCallId_;
  std::string usage_;
  int64_t tokensIn_ = 0;
  int64_t tokensOut_ = 0;
  bool thinking_ = false;
};

}  // namespace lockstep::terminal
