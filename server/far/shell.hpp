#pragma once

#include <memory>
#include <optional>
#include <string>

#include "server/far/home.hpp"
#include "server/far/route.hpp"

namespace lockstep::far {

/// The `sh` at the end of a route. ssh has its arguments parsed again and other commands do not, so
/// `sh` is the only argument, and all else is sent as its input. A shell reads ahead, so nothing is
/// sent before the last thing has been answered.
class Shell {
 public:
  /// Starts the command. Await `close` before destroying it. The references must outlive this.
  Shell(Home& home, const Route& route);

  /// Waits for the shell, past whatever a login prints.
  Task<> logIn(std::stop_token stop);
  /// Runs a script that ends by calling `say ANSWER`, and returns the answer.
  Task<std::string> ask(std::string script, std::stop_token stop);
  /// For a script that answers twice, and reads these bytes in between.
  Task<std::string> feed(std::string_view bytes, std::stop_token stop);
  /// Runs a script that replaces the shell with a program, and waits for the line that it prints.
  Task<> handOver(std::string script, std::string line, std::stop_token stop);

  /// What a login printed, cut short.
  const std::string& skipped() const { return skipped_; }
  sandbox::Streams& streams() { return process_->streams(); }

  /// Ends the input, and kills the command if it has not ended within `patience`.
  Task<> close(async::Duration patience);
  /// After `close`: how it ended, and the last that it said.
  std::string ending() const;

 private:
  Task<> keepErrors();
  Task<> send(std::string_view bytes, std::stop_token stop);
  Task<std::string> lineStarting(std::string start, std::stop_token stop);
  Task<std::optional<std::string>> readLine(std::stop_token stop);
  Task<> fail(bool timedOut);

  Home& home_;
  const Route& route_;
  std::string mark_;
  std::unique_ptr<sandbox::Process> process_;
  bool loggedIn_ = false;
  std::string skipped_;
  std::string errors_;
  std::optional<sandbox::Exit> exit_;
  std::stop_source closing_;
  async::TaskGroup reading_;
};

}  // namespace lockstep::far
