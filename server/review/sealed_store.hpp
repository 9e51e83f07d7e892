#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "workspace/checkpoints/store.hpp"

namespace lockstep::review {

/// Keeps sensitive files for undo, encrypted and apart from the checkpoints, so that no request
/// reads them back. The key is part of the id, which goes in the session's log: neither the folder
/// nor the log is of use alone. Equal bytes get equal ids. Safe on any thread.
class SealedStore {
 public:
  static constexpr uint64_t largestFile = uint64_t{8} << 20;

  explicit SealedStore(const Path& folder) : folder_(folder), store_(folder, largestFile * 16) {}

  static bool isId(std::string_view id);
  /// Returns the id.
  std::string seal(std::string_view bytes);
  /// Nothing if it has been pruned.
  std::optional<std::string> open(std::string_view id);
  /// Makes what was sealed durable, and prunes.
  void finish();

 private:
  std::string salt();

  Path folder_;
  checkpoints::Store store_;
  std::mutex mutex_;
  std::string salt_;
};

}  // namespace lockstep::review
