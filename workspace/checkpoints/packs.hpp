#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/files.hpp"

namespace lockstep::checkpoints {

/// Many small objects in few files, since making a file costs far more than a command takes to
/// delete one. A pack is a list of "NAME SIZE\nBYTES". Only the server that began it adds to it,
/// and it is pruned as a whole. Safe on any thread.
class Packs {
 public:
  static constexpr size_t largestObject = size_t{64} << 10;

  explicit Packs(Path folder) : folder_(std::move(folder)) {}

  const Path& folder() const { return folder_; }
  /// Returns the pack.
  Path add(std::string_view name, std::string_view bytes);
  /// Whether a pack that has been read or written has it, and so now counts as recently used.
  bool has(std::string_view name);
  /// The objects of this name, unchecked. With `lookAgain`, other servers' packs are read first.
  std::vector<std::string> find(std::string_view name, bool lookAgain);

 private:
  struct Pack {
    std::string name;
    /// How much of it is in the index.
    uint32_t size = 0;
  };
  struct Place {
    uint32_t pack = 0;
    uint32_t offset = 0;
    uint32_t size = 0;
  };

  void indexNew();

  Path folder_;
  std::mutex mutex_;
  std::vector<Pack> packs_;
  /// By the hash of the name.
  std::unordered_multimap<size_t, Place> index_;
  Fd open_;
  uint32_t openPack_ = 0;
};

struct PackedObject {
  std::string_view name;
  std::string_view bytes;
};

/// Removes the first object. Nothing if it is damaged or cut short.
std::optional<PackedObject> takePackedObject(std::string_view& pack);

}  // namespace lockstep::checkpoints
