#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

namespace lockstep::git {

/// Git's name for some content. Naming every file this way, in a repository or not, lets the files
/// that git vouches for be compared without being read.
struct ObjectId {
  std::array<unsigned char, 20> bytes{};

  static ObjectId ofBlob(std::string_view content);
  static std::optional<ObjectId> fromHex(std::string_view hex);
  std::string hex() const;
  bool operator==(const ObjectId&) const = default;
};

}  // namespace lockstep::git
