#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "workspace/disk/content.hpp"
#include "workspace/disk/intent.hpp"
#include "workspace/disk/lease.hpp"

namespace lockstep::workspace {

/// Seams for tests, which stand in for lesser file systems and for crashes.
struct DiskOptions {
  bool exchange = true;
  bool leases = true;
  /// Called before each step that changes the disk or relies on a check, with its name.
  std::function<void(std::string_view step)> beforeStep;

  void step(std::string_view name) const {
    if (beforeStep) beforeStep(name);
  }
};

/// One file of a write and its spare, in their open folder.
///
/// A check followed by a rename would lose a write that came between the two. So the old file is
/// held under a lease, which makes writers wait, and is exchanged for the new one. Only then is it
/// known whether the file that came out is the one that was checked, with nobody waiting to write
/// it. If not, they trade places again.
class Slot {
 public:
  /// What the user must be told goes into `notes`. The arguments must outlive it.
  Slot(const WriteIntent::File& file, const DiskOptions& options, std::vector<std::string>& notes);

  bool folderExists() const { return folder_.has_value(); }
  void syncFolder() const;

  /// Writes the spare. It gets the owner and attributes of `like`, if that is an open file.
  void stage(const Content& content, const Fd& like) const;
  /// Puts the staged version in place. Throws `stale` or `exists`, with nothing changed, if the
  /// file is not as the intent says.
  void advance(const std::optional<Content>& after);
  /// Whether someone has come to write the old file since then.
  bool disturbed() const { return outgoing_.writerWaiting(); }

  /// Whether the disk shows that `advance` was done.
  bool advanced() const;
  /// Puts the old version back if the file is still as this write left it.
  void retreat();
  /// Removes the spare if it is the old version, unchanged. Otherwise keeps it.
  void retire();
  void dropSpare() const;

 private:
  enum class Direction { forward, back };

  /// Throws `stale` if the folder is gone.
  const tree::Folder& folder() const;
  Lease hold(const std::string& name, const std::string& digest, int access) const;
  void trade(Direction direction);
  void tradeBack(uint64_t placed, bool exchanged);
  void settleStaged(Lease staged);
  void overwrite(const std::string& digest, const Content& content) const;
  void exchange() const;
  bool move(const std::string& from, const std::string& to) const;
  void mendExchange() const;
  void keepSpare(std::string_view what);
  std::optional<std::string> digestAt(const std::string& name) const;
  uint64_t inodeAt(const std::string& name) const;
  [[noreturn]] void throwStale() const;

  const WriteIntent::File& file_;
  const DiskOptions& options_;
  std::vector<std::string>& notes_;
  std::optional<tree::Folder> folder_;
  std::string name_;
  Lease outgoing_;
};

}  // namespace lockstep::workspace
