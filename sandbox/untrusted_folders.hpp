#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"

namespace lockstep::sandbox {

/// The folders that commands can write, from which no helper program may be taken. Copies share one
/// list, so a root that is added later is untrusted everywhere at once. Nothing is ever removed:
/// what a command left in a former root is still there. Safe from any thread.
class UntrustedFolders {
 public:
  UntrustedFolders(const std::vector<Path>& folders = {}) { add(folders); }

  void add(const std::vector<Path>& folders);

  /// Whether resolving the path passes through one of the folders, or the path is missing.
  bool reach(const Path& path) const;
  /// A value for `PATH` without its relative, missing and untrusted entries.
  std::string removeFrom(std::string_view searchPath) const;

 private:
  struct List {
    std::mutex mutex;
    std::vector<Path> folders;
  };
  std::shared_ptr<List> list_ = std::make_shared<List>();
};

}  // namespace lockstep::sandbox
