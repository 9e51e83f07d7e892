#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "server/events/changes.hpp"
#include "server/events/commands.hpp"
#include "server/events/sandbox.hpp"

/// What the command runner and `Review` tell each other.
namespace lockstep::checkpoints {
class Baseline;
}

namespace lockstep::review {

using BaselineUse = std::function<void(const checkpoints::Baseline&)>;

using events::LoggedChange;

/// An unsaved buffer that a command is shown in place of its file.
struct ShownBuffer {
  /// Absolute and real.
  Path path;
  std::shared_ptr<const std::string> bytes;
};

struct CommandStart {
  std::string callId;
  std::string command;
  Path cwd;
  bool background = false;
  /// Whether it can write the git directory. If not, it was someone else who moved HEAD.
  bool canWriteGit = false;
  /// Whether its file notices will go to `Review::observerOf`.
  bool sendsNotices = false;
  events::CommandSandbox sandbox;
  /// Empty if it sees the disk.
  std::vector<ShownBuffer> buffers;
};

/// Changes of one command that are logged as one event. No path is in it twice.
struct ChangeBatch {
  bool uncertain = false;
  std::vector<LoggedChange> changes;
};

enum class CommandId : uint64_t {};

struct CommandEnd {
  /// As in the tool's result. Empty if it never started, which leaves no evidence.
  std::string outcome;
  std::optional<int> exitCode;
  std::vector<events::RunnerExit> runners;
  bool besideBuild = false;
};

/// For the command's result. Paths are spelled as results spell them.
struct CommandReport {
  std::vector<std::string> changed;
  /// Changed in a way that undo cannot take back.
  std::vector<std::string> notKept;
  /// Protected paths and git directories that it created or replaced.
  std::vector<std::string> createdProtected;
};

}  // namespace lockstep::review
