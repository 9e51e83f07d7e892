#pragma once

#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/async/stream.hpp"
#include "base/files.hpp"
#include "sandbox/notices/notice.hpp"

namespace lockstep::sandbox {

using Environment = std::map<std::string, std::string>;

/// This process's own variables, secrets included.
Environment currentEnvironment();

/// Where a process's standard output and standard error go.
enum class Output {
  /// Both to `Streams::output`.
  joined,
  /// To `Streams::output` and `Streams::errors`. The owner must keep reading both.
  separate,
  /// Nowhere.
  discarded,
};

struct Command {
  std::vector<std::string> argv;
  /// The whole environment: nothing is inherited.
  Environment environment;
  Path cwd = "/";
  /// Otherwise the input is empty.
  bool pipeInput = false;
  Output output = Output::joined;
  /// The open `cgroup.procs` of a cgroup to start in, or -1. The caller keeps owning it.
  int controlGroup = -1;
  /// Hears of its changes to files, where `Guarantees::fileNotices` holds, until `wait` returns.
  std::shared_ptr<NoticeObserver> observer;
  /// In place of pipes, it gets a pseudo-terminal of its own, behind `Streams::input` and
  /// `Streams::output`.
  bool terminal = false;
};

inline constexpr int signalExitBase = 128;

/// How a process ended.
struct Exit {
  /// As a shell would give it: 128 plus the signal, if there was one.
  int code = 0;
  std::optional<int> signal;
  /// Whether a connection or a name's lookup in its network had nowhere to go while it ran.
  bool foundNoRoute = false;

  static Exit fromWaitStatus(int status);
};

/// Our ends of a process's pipes. Reset `input` to close it.
struct Streams {
  std::optional<async::Stream> input;
  std::optional<async::Stream> output;
  std::optional<async::Stream> errors;
};

/// A running process, which never has the user's terminal. Destroying it kills it and its
/// descendants. It must outlive every wait on it or on its streams.
class Process {
 public:
  Process() = default;
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  virtual ~Process() = default;

  virtual Streams& streams() = 0;
  /// Signals its process group; SIGKILL ends every descendant. Does nothing once it has ended.
  virtual void signal(int number) = 0;
  /// Returns once it has ended, and in a sandbox its descendants too. Output may still be unread.
  /// Any number may wait; stopping a wait leaves the process running.
  virtual Task<Exit> wait(std::stop_token stop) = 0;
};

}  // namespace lockstep::sandbox
