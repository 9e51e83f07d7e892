#pragma once

#include <functional>
#include <map>
#include <set>
#include <stop_token>
#include <string>

#include "workspace/tree/stale_paths.hpp"

namespace lockstep::tree {

/// Keeps track of the few paths that are wanted among all those below a root, ignored or not. It
/// holds only the folders and the finds, and after the first walk it reads only what has changed.
/// It does not look inside a find.
class NameIndex {
 public:
  using Wanted = std::function<bool(const std::string& path, Kind kind)>;

  NameIndex(Path root, std::shared_ptr<Watcher> watcher, Wanted wanted,
            size_t watchLimit = Notifier::fairShare());

  void refresh(const std::stop_token& stop = {});
  const std::map<std::string, Kind>& found() const { return found_; }
  /// Folders that could not be listed, and so may hold anything.
  const std::set<std::string>& unreadable() const { return unreadable_; }

 private:
  enum class Depth { listing, tree };

  void lookAgain(const std::string& path, Depth depth);
  void visit(const Folder& parent, const std::string& path, Kind kind, Depth depth);
  void list(const Folder& folder, const std::string& path, Depth depth);
  void forget(const std::string& path);

  Path root_;
  Wanted wanted_;
  StalePaths stalePaths_;
  std::stop_token stop_;
  /// Each folder, with the names of its subfolders and finds.
  std::map<std::string, std::set<std::string>, std::less<>> folders_;
  std::map<std::string, Kind> found_;
  std::set<std::string> unreadable_;
};

}  // namespace lockstep::tree
