#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sandbox/notices/notice.hpp"
#include "server/events/logged_change.hpp"
#include "workspace/checkpoints/version.hpp"

/// What is known of the paths that a command has sent notices for. Paths here are absolute.
namespace lockstep::review {

/// One state of a file. Its bytes are in the store or sealed, unless `loss` says why not.
struct KeptState {
  events::LoggedChange::Side side;
  checkpoints::Loss loss = checkpoints::Loss::none;
  /// When the file came to hold it, by the clock that stamps files. 0 if that is not known.
  int64_t writtenAt = 0;
};

/// A stretch of a file's life in which only the command wrote it.
struct Stretch {
  KeptState before;
  /// Nothing while the command may still be writing.
  std::optional<KeptState> after;
  /// Where it was moved from.
  std::string from;
  /// Someone else wrote the file within the stretch after all.
  bool uncertain = false;
};

struct TouchedFile {
  /// Oldest first, and never empty. A write by someone else starts a new one.
  std::vector<Stretch> stretches;
  bool ignored = false;
  bool sensitive = false;
  /// A dependency or build folder that was moved. It is known only by its inode.
  bool wholeFolder = false;

  /// The rest does not outlive the server. `stamp` is from the latest notice or look.
  std::optional<tree::Stamp> stamp;
  sandbox::Caller caller;
  uint64_t noticeNumber = 0;
  /// When the open stretch began, by the clock that stamps files.
  int64_t openedAt = 0;
  int64_t noticedAt = 0;
  int timesClosed = 0;
  bool queued = false;
  /// The stretch could not be closed when the command's call returned.
  bool late = false;
  /// For an open stretch whose content was too costly to keep: the file as the command left it.
  /// All zeros if it left none.
  std::optional<tree::Stamp> left;

  bool isOpen() const { return !stretches.back().after; }
  /// Whether someone else has written the file since the command `left` it. A time that was set
  /// back is no write: programs that copy files do that, and it sends no notice.
  bool wasWrittenSince(const std::optional<tree::Stamp>& found) const {
    const tree::Stamp now = found.value_or(tree::Stamp());
    return left && (now.inode != left->inode || now.size != left->size ||
                    (now.modified != left->modified && now.modified >= left->changed));
  }
  /// Undo leaves alone an ignored file that the command made, so nothing is kept of it.
  bool isNewAndIgnored() const {
    const Stretch& first = stretches.front();
    return ignored && !first.before.side.exists && stretches.back().from.empty() &&
           stretches.size() == 1;
  }
};

struct Touched {
  std::map<std::string, TouchedFile> files;
  /// Each folder's permission bits before the first notice, or nothing if it did not exist.
  std::map<std::string, std::optional<uint32_t>> folders;
};

}  // namespace lockstep::review
