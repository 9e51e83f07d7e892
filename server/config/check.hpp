#pragma once

#include <string>

namespace lockstep::config {

/// One line of `lockstep doctor`.
struct Check {
  enum class Status { ok, warning, fault };

  std::string name;
  Status status = Status::ok;
  std::string detail;
  std::string fix;
};

}  // namespace lockstep::config
