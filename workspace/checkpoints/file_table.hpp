#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "workspace/checkpoints/version.hpp"
#include "workspace/tree/folder.hpp"

namespace lockstep::checkpoints {

struct TrackedFile {
  tree::Stamp stamp;
  Version version;
  /// The stamp is too fresh to prove that the file has not changed since.
  bool racy = false;
};

/// The tracked files of one folder, by name. Most are as git has committed them, and a scan adds
/// them in order. The version of such a file follows from its stamp and its blob, so it gets a slot
/// in a sorted array, which takes a third of the memory that the others do.
class FileTable {
 public:
  using Visit = std::function<void(const std::string& name, const TrackedFile&)>;

  std::optional<TrackedFile> find(std::string_view name) const;
  bool anyName(bool (*isWanted)(std::string_view)) const;
  /// In the order of their names. `visit` must not change the table.
  void forEach(const Visit& visit) const;

  void put(std::string_view name, TrackedFile file);
  void erase(std::string_view name);
  /// Frees the room that was kept for more.
  void shrink();

 private:
  /// It stays when its file goes or changes, so that no others have to move.
  struct Slot {
    tree::Stamp stamp;
    git::ObjectId blob;
    uint32_t nameAt : 30 = 0;
    uint32_t racy : 1 = 0;
    uint32_t filled : 1 = 0;
  };

  std::string_view nameOf(const Slot& slot) const { return &names_[slot.nameAt]; }
  /// That of the name's slot, or else of the first that comes after it.
  size_t positionOf(std::string_view name) const;
  TrackedFile unpack(const Slot& slot) const;

  std::vector<Slot> slots_;
  /// Each ends in a NUL.
  std::string names_;
  /// The one that has the slots' blobs.
  std::shared_ptr<git::Repository> repository_;
  std::map<std::string, TrackedFile, std::less<>> others_;
};

/// As `Version::mode` has it.
uint32_t modeOf(const tree::Stamp& stamp);

}  // namespace lockstep::checkpoints
