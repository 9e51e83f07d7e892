#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "workspace/paths/glob.hpp"

namespace lockstep::workspace {

/// The one list of files that hold secrets, at any depth and in any letter case, with the copies
/// that editors make of them.
///
/// Some names, such as `.env`, always mean a secret. Others, such as `*.pem`, only suggest one:
/// projects also commit such files. Those count as sensitive until they are cleared.
class SensitivePaths {
 public:
  SensitivePaths() = default;
  /// Each of `extra` is a pattern as in `.gitignore`, such as "*.pem" or "config/secrets/".
  explicit SensitivePaths(const std::vector<std::string>& extra);

  /// Whether the path, relative to a root, is sensitive or lies in a folder that is.
  bool covers(std::string_view relative) const;
  /// The same without a look at its folders, for a walk that has already passed them.
  bool matches(std::string_view relative) const;

  /// As `covers`, but without the suspects.
  bool coversForCertain(std::string_view relative) const;
  /// By the name alone, of a file or a folder.
  bool isCertain(std::string_view relative) const;
  /// By the name alone, of a file.
  static bool isSuspect(std::string_view relative);

  /// Replaces the suspects that are known to be harmless, for every copy of this. Safe from any
  /// thread.
  void setCleared(std::set<std::string, std::less<>> paths) const;

 private:
  struct Cleared {
    std::mutex mutex;
    std::set<std::string, std::less<>> paths;
  };

  std::vector<Glob> extra_;
  std::shared_ptr<Cleared> cleared_ = std::make_shared<Cleared>();
};

}  // namespace lockstep::workspace
