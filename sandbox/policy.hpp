#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/files.hpp"

namespace lockstep::sandbox {

/// Shows `source` in place of the file `target`.
struct Overlay {
  Path source;
  Path target;
  /// Whether the source can be written, if the target could have been.
  bool writable = false;
};

/// All that one command may touch, beyond the system's folders and its box's private home and
/// temporary folder. Paths are absolute, and exist. Where two overlap, the deeper one decides.
struct Policy {
  /// The workspace's roots.
  std::vector<Path> roots;
  bool rootsWritable = true;
  /// The root behind each name that reaches one through a link on the host. They open nothing.
  std::map<Path, Path> rootAliases;
  /// What the host's `PATH` needs to work. A container brings its own.
  std::vector<Path> toolchains;
  /// Granted by the settings or by an approval.
  std::vector<Path> read;
  std::vector<Path> write;

  /// Read-only even below a writable path.
  std::vector<Path> protectedPaths;
  /// Writable folders that cannot be renamed or removed, since a rule goes by their name.
  std::vector<Path> anchored;
  /// Shown as empty even below a readable path.
  std::vector<Path> hidden;
  /// For some hidden files, a file to show in place of an empty one, where the backend can.
  std::unordered_map<std::string, Path> standIns;
  /// Opening a hidden file fails instead, so that git cannot commit the empty stand-in.
  bool hiddenFilesFail = false;
  /// Unsaved buffers.
  std::vector<Overlay> overlays;

  /// The host's whole network, in place of the box's own loopback.
  bool hostNetwork = false;
  /// Ports of the host's own loopback, for a backend with `grantsLoopback`. 0 stands for all.
  std::vector<int> connectPorts;
  std::vector<int> listenPorts;
};

/// What a backend really enforces on this machine.
struct Guarantees {
  bool writesConfined = false;
  bool homeHidden = false;
  /// Sensitive files inside the workspace.
  bool secretsHidden = false;
  /// Protected paths inside the workspace.
  bool gitProtected = false;
  bool networkBlocked = false;
  bool buffersVisible = false;
  bool processesReaped = false;
  /// The commands of one box reach each other on a private loopback.
  bool sharedLoopback = false;
  /// There is no private loopback, but the host's can be opened without the rest of its network.
  bool grantsLoopback = false;
  /// The kernel tells of each change to a file before a command makes it.
  bool fileNotices = false;

  /// Whether commands may run without asking.
  bool sufficient() const {
    return writesConfined && homeHidden && secretsHidden && gitProtected && networkBlocked;
  }
};

}  // namespace lockstep::sandbox
