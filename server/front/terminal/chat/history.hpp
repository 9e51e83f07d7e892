#pragma once

#include <string>
#include <vector>

#include "base/files.hpp"

namespace lockstep::terminal {

/// What was typed in a workspace, oldest first. The file has a line `{"format": 1, "text": …}` for
/// each entry, and is appended to, so that several terminals can share it.
class History {
 public:
  /// Passes over lines that are damaged or of a later format.
  void load(Path file);
  const std::vector<std::string>& entries() const { return entries_; }
  /// For this run. True if the entry should also be stored.
  bool add(const std::string& text);
  void store(const std::string& redacted) const;

 private:
  Path file_;
  std::vector<std::string> entries_;
};

}  // namespace lockstep::terminal
