#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/async/task.hpp"
#include "server/journal/log.hpp"

namespace lockstep::journal {

/// Takes the lock that lets one server write a session. Throws `conflict` if another has it.
Fd lockLog(const Path& folder);

/// Appends to one session's log, whose lock it holds.
class Journal {
 public:
  /// Room is kept ahead of the log's end, so that a full disk still lets a turn say why it stopped.
  /// Only what closes something already begun may use it.
  enum class Room { ordinary, reserve };

  /// Opens the log, or starts one. A torn tail is cut off and kept beside it; other damage throws.
  /// It blocks.
  explicit Journal(const Path& folder);
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;
  ~Journal();

  const Log& log() const { return log_; }
  /// What opening it had to mend, for the user to read.
  const std::optional<std::string>& repair() const { return repair_; }

  /// An event whose large strings have been written beside the log.
  struct Prepared {
    events::Event event;
    std::vector<Path> written;
  };
  /// It blocks for a large event, and may run on the pool while the log grows.
  Prepared prepare(events::Event event) const;
  /// Gives the event its `seq` and `time`. Throws `ioError`, and leaves the log whole, if it cannot
  /// be written. Afterwards the event survives the process, but not yet a power cut.
  Entry append(Prepared& prepared, Room room = Room::ordinary);
  /// The same for a line of a copy of this log, which has its `seq` and `time` already. Throws
  /// `denied` unless it is the next line and has that hash.
  Entry adopt(const Prepared& prepared, std::string_view hash);
  void requireNext(const events::Event& event, std::string_view hash) const;
  /// Throws `ioError` unless ordinary events of this size could be appended.
  void reserve(size_t bytes);
  /// Makes all that was appended durable.
  Task<> sync();

 private:
  void mendTail();
  Entry appendStamped(const Prepared& prepared, Room room);
  void write(std::string_view line);

  Path folder_;
  Log log_;
  std::optional<std::string> repair_;
  uint64_t allocated_ = 0;
  int64_t syncedSeq_ = 0;
  std::vector<Path> unsynced_;
};

}  // namespace lockstep::journal
