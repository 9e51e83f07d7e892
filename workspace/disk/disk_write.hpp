#pragma once

#include <optional>
#include <string>
#include <vector>

#include "workspace/disk/content.hpp"
#include "workspace/disk/slot.hpp"

namespace lockstep::workspace {

struct DiskChange {
  RootedPath path;
  /// None where the file does not exist.
  std::optional<Content> before;
  std::optional<Content> after;
  /// The file whose owner and extended attributes a new one takes.
  std::optional<RootedPath> movedFrom;
};

/// Changes several files as one. `commit` puts them all in place and keeps the old versions beside
/// them, until `finish` or `rollBack` settles it. If the process dies first, whoever next takes the
/// lock finds the intent and settles it in the same way. Every call blocks.
class DiskWrite {
 public:
  /// The lock must outlive it.
  explicit DiskWrite(IntentFile& lock, DiskOptions options = {});
  /// Takes over from a process that died.
  DiskWrite(IntentFile& lock, WriteIntent unfinished, DiskOptions options = {});

  /// If it throws, it has rolled back. `buffers` are only recorded.
  void commit(const std::vector<DiskChange>& changes,
              std::vector<WriteIntent::Buffer> buffers = {});
  /// Whether every file is as the write meant to leave it.
  bool complete();
  void finish();
  void rollBack();

  /// What the user must be told: files that were kept aside, or could not be put back.
  const std::vector<std::string>& notes() const { return notes_; }

 private:
  void plan(const DiskChange& change);
  void makeFolders() const;
  void stage(const WriteIntent::File& file, const DiskChange& change);
  void advanceAll(const std::vector<DiskChange>& changes, std::vector<Slot>& guarded);
  Slot slotFor(const WriteIntent::File& file);

  IntentFile& lock_;
  WriteIntent intent_;
  DiskOptions options_;
  /// How many files are in place. After a crash that is not known.
  std::optional<size_t> advanced_;
  std::vector<std::string> notes_;
};

}  // namespace lockstep::workspace
