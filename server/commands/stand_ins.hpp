#pragma once

#include <list>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>

#include "base/files.hpp"
#include "workspace/tree/notifier.hpp"

namespace lockstep::commands {

/// The files that commands find in place of hidden ones. Each hidden file has its own, so the
/// kernel can tell which of them a command opened: reading one as empty raises no error to go by.
class StandIns {
 public:
  /// Gathers the hidden files that are opened while it lives. Commands that run at the same time
  /// cannot be told apart.
  using Opened = std::shared_ptr<std::set<Path>>;

  /// A file in the folder that holds the text. It is written only when that changes.
  Path fileFor(const Path& target, const std::string& text, const Path& folder);
  Opened watch();
  /// Brings every `Opened` up to date.
  void catchUp();

 private:
  struct Entry {
    Path file;
    std::string text;
  };

  std::unordered_map<std::string, Entry> byTarget_;
  std::unordered_map<std::string, Path> targetByName_;
  std::list<std::weak_ptr<std::set<Path>>> watching_;
  tree::Notifier notifier_;
};

}  // namespace lockstep::commands
