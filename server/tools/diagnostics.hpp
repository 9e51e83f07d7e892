#pragma once

#include <map>
#include <string>
#include <vector>

#include "server/edits/files.hpp"

namespace lockstep::tools {

/// The whole workspace's, as the `diagnostics` tool words them.
Task<std::string> describeDiagnostics(edits::Files& files, std::stop_token stop);

/// Finds the errors that an edit brings into open files. It does its best in a bounded time, and
/// never fails.
class ErrorWatch {
 public:
  explicit ErrorWatch(edits::Files& files) : files_(files) {}

  Task<> before(const std::vector<edits::FileChange>& changes, std::stop_token stop);
  /// In the form of the `diagnostics` tool.
  Task<Json::Array> newErrors(std::stop_token stop);

 private:
  edits::Files& files_;
  /// The messages of the errors that were there already, by URI.
  std::map<std::string, std::vector<std::string>> known_;
};

}  // namespace lockstep::tools
