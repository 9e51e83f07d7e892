#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "workspace/checkpoints/version.hpp"
#include "workspace/tree/folder.hpp"

namespace lockstep::checkpoints {

struct TrackedFile {
  tree::Stamp stamp;
  Version version;
  /// The stamp is too fresh to prove that the file has not changed since.
  bool racy = false;
};

/// The tracked files of one folder, by name. Most are as git has committed them. The version of
/// such a file follows from its stamp and its blob, so only those are kept.
class FileTable {
 public:
  std::optional<TrackedFile> find(std::string_view name) const;
  bool anyName(bool (*isWanted)(std::string_view)) const;
  void put(std::string_view name, TrackedFile file);
  void erase(std::string_view name);

  /// In the order of their names. `visit` must not change the table.
  template <typename Visit>
  void forEach(const Visit& visit) const {
    for (const auto& [name, packed] : files_) visit(name, unpack(packed));
  }

 private:
  struct Packed {
    tree::Stamp stamp;
    git::ObjectId blob;
    bool racy = false;
    /// Null if it is that blob of `repository_`.
    std::unique_ptr<Version> other;
  };

  TrackedFile unpack(const Packed& packed) const;

  std::map<std::string, Packed, std::less<>> files_;
  std::shared_ptr<git::Repository> repository_;
};

/// As `Version::mode` has it.
uint32_t modeOf(const tree::Stamp& stamp);

}  // namespace lockstep::checkpoints
