#pragma once

#include <chrono>
#include <optional>
#include <string>

/// File notices: the kernel stops a command before each call that would change a file, and tells
/// Lockstep. They are bookkeeping and never the boundary, since a command can race a path.
namespace lockstep::sandbox {

/// The thread that makes a call.
struct Caller {
  int thread = 0;
  /// The number of the system call.
  int call = 0;

  /// Whether the call is known to have returned. A thread that is busy may not be known to have.
  bool hasReturned() const;
};

/// A call that has not run yet, and may still fail.
struct FileNotice {
  enum class Kind {
    /// Opens for writing, creates or truncates.
    write,
    /// Makes a symbolic link or a special file.
    create,
    /// Gives `source` another name. `source` is empty for a file that has none yet.
    link,
    remove,
    /// Moves `source` to `path`.
    rename,
    /// Swaps `source` and `path`.
    exchange,
    changeMode,
    makeFolder,
    removeFolder,
    /// Its paths cannot be read, as in a process that has made itself undumpable. Also sent once,
    /// from the loop, for a command that the kernel would give no listener.
    unknown,
  };

  Kind kind = Kind::unknown;
  /// Absolute, as the command sees it, with every link that the call would follow resolved.
  std::string path;
  std::string source;
  /// False for a rename that fails if `path` exists.
  bool mayReplace = true;
  Caller caller;
};

/// Hears the notices of one command, one at a time, on a thread that serves only that command.
class NoticeObserver {
 public:
  NoticeObserver() = default;
  NoticeObserver(const NoticeObserver&) = delete;
  NoticeObserver& operator=(const NoticeObserver&) = delete;
  virtual ~NoticeObserver() = default;

  /// An answer of `before`: the observer has done what the call meant to, so it returns 0 unrun.
  static constexpr int carriedOut = -1;

  /// The call waits for this, and goes on if it returns 0. Otherwise it fails with that error
  /// number, or with `EIO` if this throws. If Lockstep dies, every such call fails.
  virtual int before(const FileNotice& notice) = 0;

  /// Called when no notice has come for a moment. Returns when to be called again, if at all before
  /// the next notice.
  virtual std::optional<std::chrono::milliseconds> idle() { return std::nullopt; }
};

}  // namespace lockstep::sandbox
