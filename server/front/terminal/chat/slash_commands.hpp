#pragma once

#include <span>

#include "server/front/terminal/chat/shown_session.hpp"

namespace lockstep::terminal {

/// What a line that starts with `/` does: a command of the conversation, or a template.
class SlashCommands {
 public:
  SlashCommands(ShownSession& session, Display& display, std::function<void()> quit)
      : session_(session), display_(display), quit_(std::move(quit)) {}

  Task<> loadTemplates(std::stop_token stop);
  std::vector<Completion> complete(std::string_view word) const;
  /// Runs the command that the text names, or else sends the text as a prompt.
  Task<> submit(std::string text, std::stop_token stop);
  Task<> nextMode(std::stop_token stop);

 private:
  /// What follows the command's name.
  using Argument = const std::string&;
  struct Command {
    std::string_view name;
    std::string_view description;
    Task<> (SlashCommands::*run)(Argument, std::stop_token);
    /// A template of the same name comes first.
    bool yields = false;
  };
  static std::span<const Command> all();

  Task<> model(Argument name, std::stop_token stop);
  Task<> mode(Argument name, std::stop_token stop);
  Task<> effort(Argument name, std::stop_token stop);
  Task<> sessions(Argument prefix, std::stop_token stop);
  Task<> startNew(Argument /*none*/, std::stop_token stop);
  Task<> copy(Argument /*none*/, std::stop_token stop);
  Task<> compact(Argument /*none*/, std::stop_token stop);
  Task<> diff(Argument path, std::stop_token stop);
  Task<> undo(Argument path, std::stop_token stop);
  Task<> redo(Argument path, std::stop_token stop);
  Task<> rewind(Argument /*none*/, std::stop_token stop);
  Task<> output(Argument /*none*/, std::stop_token stop);
  Task<> help(Argument /*none*/, std::stop_token stop);
  Task<> quit(Argument /*none*/, std::stop_token stop);

  // In draft_commands.cpp.
  Task<> startDraft(Argument prompt, std::stop_token stop);
  Task<> drafts(Argument prefix, std::stop_token stop);
  Task<> diffOfDraft(Argument path, std::stop_token stop);
  Task<> merge(Argument path, std::stop_token stop);
  Task<> mergeByFile(Json preview, std::stop_token stop);
  Task<> catchUp(Argument none, std::stop_token stop);
  Task<> discard(Argument none, std::stop_token stop);
  void requireDraft() const;

  /// A path may have been completed as a mention.
  static std::string_view pathIn(std::string_view argument);
  /// For a menu that follows a request, during which the user may have begun the next prompt.
  Task<Picked> chooseAfterWait(Menu menu, std::stop_token stop);
  Task<bool> offerMerge(const Json& paths, std::stop_token stop);
  /// Sets an option to `value`, or if that is empty, to the label that the user picks.
  Task<> setOption(std::string option, std::string value, std::vector<MenuItem> items,
                   std::string current, std::stop_token stop);
  /// Shows what an undo or redo would do, and does it if the user agrees.
  Task<bool> change(std::string action, Json params, std::stop_token stop);
  /// Shows the result of a dry run, and asks.
  Task<bool> confirm(const Json& preview, std::string action, std::stop_token stop);
  /// Repeats the dry run: another window may have finished a turn while the question was open.
  Task<> requireUnchanged(std::string method, const Json& params, const Json& preview,
                          std::stop_token stop);
  void requireSession() const;

  ShownSession& session_;
  Display& display_;
  std::function<void()> quit_;
  std::vector<MenuItem> templates_;
  /// The last rewind, until the next prompt: `/redo` in its fork takes it back.
  std::string rewoundFrom_;
  std::string rewoundTo_;
  /// The session that `/draft` last left, to go back to after `/discard`.
  std::string beforeDraft_;
};

}  // namespace lockstep::terminal
