#pragma once

/// What passes between Lockstep and a command's supervisor, which is started as
///
///     supervisor OPTIONS CWD PROGRAM ARGUMENT...
///
/// With no arguments it only reports `holding`, and waits.
namespace lockstep::sandbox::wire {

/// A socket. Each byte from Lockstep is a signal for the command, and its end kills the command.
inline constexpr int controlFd = 3;
/// The supervisor's own program.
inline constexpr int imageFd = 4;
/// A seccomp program, with `filterOption`.
inline constexpr int filterFd = 5;
/// A Landlock ruleset, with `rulesetOption`.
inline constexpr int rulesetFd = 6;
/// The seccomp program that sends file notices, with `noticeOption`.
inline constexpr int noticeFilterFd = 7;

/// The standard input is a terminal, which is to control the command.
inline constexpr char terminalOption = 't';
inline constexpr char filterOption = 's';
inline constexpr char rulesetOption = 'l';
inline constexpr char noticeOption = 'n';

/// The command's variables travel under this prefix, so that the likes of LD_PRELOAD cannot act on
/// the programs that run before the sandbox is closed.
inline constexpr const char* variablePrefix = "LOCKSTEP_PASS_";

enum class Event : int {
  started,
  /// Comes before `started`, with the descriptor that the notices are read from. It is left out if
  /// the system gives none, as when Lockstep itself runs under such a filter.
  listening,
  /// The value is the supervisor's process id.
  holding,
  /// Comes before `ended` if a connection or a name's lookup had nowhere to go meanwhile.
  foundNoRoute,
  /// The value is a wait status. Every descendant that could be found is gone.
  ended,
  /// For these, the value is an error number.
  cannotStart,
  cannotConfine,
  cannotEnter,
  cannotExecute,
};

struct Report {
  Event event;
  int value;
};

}  // namespace lockstep::sandbox::wire
