#pragma once

#include <map>
#include <string>

#include "workspace/checkpoints/baseline.hpp"

namespace lockstep::drafts {

/// Says which paths below a root would not be tracked if they were new. It reads each ignore file
/// once, so make another when they may have changed.
class Ignored {
 public:
  explicit Ignored(Path root) : root_(std::move(root)) {}

  bool byRules(std::string_view path, bool isFolder);
  /// Also editors' swap files and backups, and the files of a write that is under way.
  bool orPassing(std::string_view path, bool isFolder);

 private:
  const checkpoints::Baseline::Node& folder(std::string_view path);

  Path root_;
  std::map<std::string, checkpoints::Baseline::Node, std::less<>> folders_;
};

}  // namespace lockstep::drafts
