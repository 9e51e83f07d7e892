#include "sandbox/control_group.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/digest.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"

namespace lockstep::sandbox {
namespace {

constexpr std::string_view groupPrefix = "lockstep-command-";

std::string readControl(const Path& file) {
  try {
    return readFileIfPresent(file).value_or("");
  } catch (const Failure&) {
    return "";
  }
}

void writeControl(const Path& file, int64_t value) {
  writeAll(openFile(file, O_WRONLY).get(), std::to_string(value), file.native());
}

/// In a file of lines such as "oom_kill 1".
bool hasHappened(const Path& file, std::string_view event) {
  const std::string counts = readControl(file);
  return std::ranges::any_of(split(counts, '\n'), [&](std::string_view line) {
    return line.substr(0, line.find(' ')) == event && !line.ends_with(" 0");
  });
}

/// A group cannot be removed until its last process has gone, which may be after its command.
void removeAbandonedGroups(const Path& parent) {
  constexpr time_t leastAgeSeconds = 60;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(parent, error)) {
    struct stat status{};
    if (entry.path().filename().native().starts_with(groupPrefix) &&
        ::stat(entry.path().c_str(), &status) == 0 &&
        ::time(nullptr) - status.st_mtime > leastAgeSeconds) {
      ::rmdir(entry.path().c_str());
    }
  }
}

}  // namespace

std::optional<Path> ControlGroup::findDelegated() {
  // Root can write every cgroup, so that is no sign that one was handed over.
  const std::string own = readControl("/proc/self/cgroup");
  if (::geteuid() == 0 || !own.starts_with("0::/")) return std::nullopt;
  const Path parent = Path("/sys/fs/cgroup" + std::string(trim(own.substr(3)))).parent_path();
  const std::string enabled = readControl(parent / "cgroup.subtree_control");
  const bool usable =
      enabled.find("memory") != std::string::npos && enabled.find("pids") != std::string::npos &&
      ::access(parent.c_str(), W_OK) == 0 && ::access((parent / "cgroup.procs").c_str(), W_OK) == 0;
  return usable ? std::optional(parent) : std::nullopt;
}

ControlGroup::ControlGroup(const Path& parent, const Limits& limits)
    : folder_(parent / (std::string(groupPrefix) + randomHex(6))) {
  removeAbandonedGroups(parent);
  if (::mkdir(folder_.c_str(), S_IRWXU) != 0) throwSystemError("Cannot make a cgroup");
  if (limits.memoryBytes) {
    writeControl(folder_ / "memory.max", *limits.memoryBytes);
    const Path swap = folder_ / "memory.swap.max";
    if (::access(swap.c_str(), W_OK) == 0) writeControl(swap, 0);
  }
  if (limits.processes) writeControl(folder_ / "pids.max", *limits.processes);
  processes_ = openFile(folder_ / "cgroup.procs", O_WRONLY);
}

ControlGroup::~ControlGroup() { ::rmdir(folder_.c_str()); }

bool ControlGroup::ranOutOfMemory() const {
  return hasHappened(folder_ / "memory.events", "oom_kill");
}

bool ControlGroup::ranOutOfProcesses() const { return hasHappened(folder_ / "pids.events", "max"); }

}  // namespace lockstep::sandbox
