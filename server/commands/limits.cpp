#include "server/commands/limits.hpp"

#include <fmt/format.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.hpp"

namespace lockstep::commands {

int64_t Limits::temporaryMb(const config::SandboxLimits& wanted) {
  const int64_t memoryMb = (int64_t{::sysconf(_SC_PHYS_PAGES)} * ::sysconf(_SC_PAGESIZE)) >> 20;
  return wanted.tmpMb.value_or(std::max<int64_t>(memoryMb / 4, 1));
}

Limits Limits::find(const config::SandboxLimits& wanted, bool boundsTemporary, bool inContainer) {
  Limits limits;
  std::vector<std::string> gaps;
  if (boundsTemporary) {
    limits.enforced.tmpMb = temporaryMb(wanted);
  } else if (wanted.tmpMb) {
    gaps.emplace_back("sandbox.limits.tmpMb is not enforced: it needs bubblewrap 0.7 or later.");
  }
  if (wanted.memoryMb || wanted.processes) {
    if (!inContainer) limits.controlGroups = sandbox::ControlGroup::findDelegated();
    if (limits.controlGroups) {
      limits.enforced.memoryMb = wanted.memoryMb;
      limits.enforced.processes = wanted.processes;
    } else {
      gaps.emplace_back(
          "sandbox.limits.memoryMb and processes are not enforced: they need a local backend and a "
          "delegated cgroup, such as `systemd-run --user --scope` gives an editor.");
    }
  }
  limits.shortfall = join(gaps, " ");
  return limits;
}

LimitWatch::LimitWatch(const Limits& limits, const sandbox::Box& box, sandbox::Command& command)
    : limits_(limits), box_(box) {
  if (!limits.controlGroups) return;
  sandbox::ControlGroup::Limits bounds{.processes = limits.enforced.processes};
  if (limits.enforced.memoryMb) bounds.memoryBytes = *limits.enforced.memoryMb << 20;
  command.controlGroup = group_.emplace(*limits.controlGroups, bounds).entrance();
}

std::vector<std::string> LimitWatch::notes(std::string_view output) const {
  const events::SandboxLimits& enforced = limits_.enforced;
  std::vector<std::string> notes;
  if (enforced.memoryMb && group_ && group_->ranOutOfMemory()) {
    notes.push_back(fmt::format(
        "A process was killed at the limit of {} MB of memory (sandbox.limits.memoryMb).",
        *enforced.memoryMb));
  }
  if (enforced.processes && group_ && group_->ranOutOfProcesses()) {
    notes.push_back(fmt::format("It met the limit of {} processes (sandbox.limits.processes).",
                                *enforced.processes));
  }
  if (!enforced.tmpMb) return notes;
  struct statvfs space{};
  if (::statvfs(box_.temporaryFolder().c_str(), &space) == 0 && space.f_bavail == 0) {
    notes.push_back(fmt::format(
        "/tmp is full, at its limit of {} MB (sandbox.limits.tmpMb). Remove files from it.",
        *enforced.tmpMb));
  } else if (asciiLower(output).find("no space left on device") != std::string::npos) {
    notes.push_back(
        fmt::format("/tmp and /dev/shm each hold {} MB (sandbox.limits.tmpMb).", *enforced.tmpMb));
  }
  return notes;
}

}  // namespace lockstep::commands
