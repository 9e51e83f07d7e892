#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/events/calls.hpp"
#include "server/events/delta.hpp"
#include "server/events/event.hpp"
#include "server/events/messages.hpp"
#include "server/events/turn.hpp"
#include "server/front/terminal/background_commands.hpp"
#include "server/front/terminal/chat/markdown.hpp"

namespace lockstep::terminal {

/// Turns a session's events into lines: finished ones for the scrollback, and live ones for the
/// reply and the calls that are under way.
class Transcript {
 public:
  explicit Transcript(bool coloured) : coloured_(coloured) {}

  /// The turns' changes are not in the user's files.
  bool inDraft = false;

  void show(const events::Event& event);
  void show(const events::Delta& delta);
  /// Adds a block after a blank line.
  void print(Lines block);
  void say(std::string_view text, Look look = look::dim) { print(linesOf(text, look)); }
  /// Forgets what is under way, as when another session is opened.
  void endTurn();
  /// Drops all but the last finished lines, so that opening a long session does not flood the
  /// terminal.
  void keepOnlyRecent();

  Lines takeFinished();
  /// At most `most` rows.
  Lines live(size_t columns, size_t most) const;
  bool thinking() const { return thinking_; }
  /// Of the last command that had any.
  const std::string& lastOutput() const { return lastOutput_; }

 private:
  struct RunningCall {
    std::string id;
    events::CallWording wording;
    /// The diff that its approval showed, which need not be shown twice.
    std::string previewed;
    /// Only the end of it.
    std::string output;
  };

  RunningCall* find(const std::string& callId);
  void addToReply(std::string_view text);
  void printReply(Lines lines);
  void endReply();
  void showPrompt(const events::UserMessage& message);
  void showResult(const events::ToolFinished& finished);
  void showEnding(const events::TurnFinished& ending);

  bool coloured_;
  Lines finished_;
  std::optional<MarkdownStream> reply_;
  std::string streamed_;
  bool replyPrinted_ = false;
  /// The last block was a call of one line, and the next such goes right below it.
  bool afterShortCall_ = false;
  bool thinking_ = false;
  /// The turn has a prompt. Undo and compaction are turns too, and report for themselves.
  bool prompted_ = false;
  std::vector<RunningCall> calls_;
  /// Prompts that came in the middle of a reply. They are printed after it.
  Lines waiting_;
  std::string lastOutput_;
  BackgroundCommands background_;
};

}  // namespace lockstep::terminal
