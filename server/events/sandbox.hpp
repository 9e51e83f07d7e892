#pragma once

#include "sandbox/policy.hpp"
#include "server/events/codec.hpp"
#include "server/events/permissions.hpp"

namespace lockstep::events {

/// What a sandbox enforces.
struct Guarantees : sandbox::Guarantees {
  void fields(auto& f) {
    f("writesConfined", writesConfined);
    f("homeHidden", homeHidden);
    f("secretsHidden", secretsHidden);
    f("gitProtected", gitProtected);
    f("networkBlocked", networkBlocked);
    f("buffersVisible", buffersVisible);
    f("processesReaped", processesReaped);
  }
};

/// The limits that are really enforced.
struct SandboxLimits {
  std::optional<int64_t> memoryMb;
  std::optional<int64_t> processes;
  std::optional<int64_t> tmpMb;

  void fields(auto& f) {
    f("memoryMb", memoryMb);
    f("processes", processes);
    f("tmpMb", tmpMb);
  }
};

/// The sandbox in force, as `sandbox/status` gives it.
struct SandboxStatus {
  bool available = false;
  std::string backend;
  Guarantees guarantees;
  bool sharedLoopback = false;
  bool fileNotices = false;
  std::string reason;
  std::string fix;
  SandboxLimits limits;

  void fields(auto& f) {
    f("available", available);
    f("backend", backend);
    f("guarantees", guarantees);
    f("sharedLoopback", sharedLoopback);
    f("fileNotices", fileNotices);
    f.unlessEmpty("reason", reason);
    f.unlessEmpty("fix", fix);
    f("limits", limits);
  }
};

/// What was really enforced for one command.
struct CommandSandbox {
  std::string backend;
  Guarantees guarantees;
  Permissions permissions;
  /// Those that it could reach, by the settings or by its permissions.
  std::vector<std::string> hosts;

  void fields(auto& f) {
    f("backend", backend);
    f("guarantees", guarantees);
    f("permissions", permissions);
    f.unlessEmpty("hosts", hosts);
  }
};

}  // namespace lockstep::events
