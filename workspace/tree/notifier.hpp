#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/fd.hpp"
#include "base/files.hpp"

namespace lockstep::tree {

enum class Interest {
  /// Entries that come and go.
  names,
  /// Those, and writes to the folder's files.
  contents,
  /// Only that one of its files is opened.
  opens,
};

/// The kernel's notices about folders. A notice is queued before the call that caused it returns,
/// so an empty queue proves that nothing has changed. A system that cannot promise that grants no
/// watches.
class Notifier {
 public:
  using Watch = int;

  struct Notice {
    Watch watch = 0;
    /// Empty if it is about the folder itself.
    std::string name;
    /// A file was written, and no name came or went.
    bool isWrite = false;
  };

  struct Batch {
    std::vector<Notice> notices;
    bool overflowed = false;
  };

  /// Beyond this many, a batch counts as overflowed.
  static constexpr size_t maxNotices = 100'000;

  /// How many watches one index may take. The user's editor needs its share too.
  static size_t fairShare();

  /// Nothing if watches have run out, or would miss changes, as on a network file system. Watching
  /// one folder twice gives the same watch, with both interests.
  std::optional<Watch> add(const Path& folder, Interest interest);
  void remove(Watch watch);
  /// Never waits.
  Batch drain();
  /// Readable when there are notices. Negative until a watch has been granted.
  int fd() const { return fd_.get(); }

 private:
  Fd fd_;
};

}  // namespace lockstep::tree
