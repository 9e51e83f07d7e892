#pragma once

#include <functional>
#include <map>
#include <stop_token>
#include <string>
#include <vector>

#include "server/context/fuzzy.hpp"
#include "workspace/scan/ignore.hpp"
#include "workspace/tree/stale_paths.hpp"

namespace lockstep::context {

/// The names of all files and folders below a root. After the first walk it reads only what has
/// changed. Everything here blocks, and is for one thread at a time.
class FileList {
 public:
  enum class Ignored { leftOut, included };
  /// Whether a path is never to be listed, nor anything below it.
  using Excluded = std::function<bool(const std::string& path)>;

  struct Entry {
    /// From the root. A folder's ends in a slash.
    std::string path;
    uint64_t mask = 0;
    bool isLink = false;
  };

  FileList(Path root, std::shared_ptr<tree::Watcher> watcher, Ignored ignored, Excluded excluded);

  void refresh(const std::stop_token& stop);
  /// The best matches that are `wanted`, with their scores, in no order. Valid until `refresh`.
  std::vector<std::pair<int, const Entry*>> best(
      const FuzzyQuery& query, size_t limit, const std::function<bool(const Entry&)>& wanted) const;

 private:
  struct Listing {
    workspace::IgnoreRules rules;
    std::vector<Entry> entries;
    /// Writes bring no notice, so the folder's ignore files are looked at each time.
    std::vector<std::pair<Path, std::optional<tree::Stamp>>> ignoreFiles;
  };

  void list(const std::string& path, const std::stop_token& stop);
  void forget(const std::string& path);

  Path root_;
  Ignored ignored_;
  Excluded excluded_;
  tree::StalePaths stalePaths_;
  std::map<std::string, Listing, std::less<>> folders_;
  size_t size_ = 0;
};

}  // namespace lockstep::context
