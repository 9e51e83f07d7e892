#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/files.hpp"

namespace lockstep::policy {

/// What the user has allowed beyond one call. A grant is the phrase that the user was shown, such
/// as "write /opt/sdk".
class Grants {
 public:
  /// `file` holds the workspace's lasting grants, outside the repository.
  explicit Grants(Path file) : file_(std::move(file)) {}

  /// Reads the file each time, so that deleting a line from it takes effect at once.
  bool has(const std::string& grant) const;
  /// Sorted.
  std::vector<std::string> all() const;

  std::vector<std::string> forSession() const { return {session_.begin(), session_.end()}; }
  void addForSession(const std::vector<std::string>& grants);
  /// Throws, and leaves the file alone, if it is damaged or in a newer format. It blocks.
  void addForGood(const std::vector<std::string>& grants) const;

 private:
  std::vector<std::string> readLasting() const;

  Path file_;
  std::set<std::string> session_;
};

}  // namespace lockstep::policy
