#pragma once

#include <map>
#include <string>
#include <vector>

#include "server/review/keeper.hpp"

/// From what a command touched to what is logged of it. Everything here blocks.
namespace lockstep::review {

/// Paths are spelled as the log spells them.
struct TouchedChanges {
  /// In the order to log them.
  std::vector<ChangeBatch> batches;
  std::vector<std::string> createdFolders;
  /// With their permission bits.
  std::map<std::string, uint32_t> removedFolders;
  /// The tracked files that it made and nobody else wrote, by absolute path, as it left them.
  std::map<std::string, tree::Stamp> made;
  /// When each version that it replaced had been written, by digest.
  std::map<std::string, int64_t> writtenAt;
};

/// For a command that has ended: its open stretches lead to what is on disk now.
void closeAll(Touched& touched, Keeper& keeper);
/// Folders whose changes are not listed file by file, and why.
using UnlistedFolders = std::map<std::string, std::string>;

/// Open stretches are left out.
TouchedChanges changesOf(const Touched& touched, const UnlistedFolders& unlisted, Keeper& keeper);

}  // namespace lockstep::review
