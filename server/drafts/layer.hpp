#pragma once

#include <memory>
#include <string>
#include <vector>

#include "sandbox/notices/notice.hpp"
#include "server/drafts/base.hpp"
#include "server/drafts/begin.hpp"
#include "workspace/tree/underlay.hpp"

namespace lockstep::drafts {

/// A draft's view, in the draft's own process: an overlay that lies on the workspace's path, and
/// keeps the user's later changes to tracked files from showing. Safe on any thread.
class Layer {
 public:
  /// Moves this process into the view. Call it while there is one thread, holding the draft's lock.
  static std::unique_ptr<Layer> enter(const Path& draftFolder);
  Layer(const Layer&) = delete;
  Layer& operator=(const Layer&) = delete;
  ~Layer();

  /// After this, nothing that the user has done to tracked files shows. A thread of its own does
  /// the same as soon as the kernel tells of a change.
  void pin();
  /// What could not be kept from showing since the last call, in words for the user.
  std::vector<std::string> takeWarnings();

  /// The draft's tracked files that differ from the base, however they were changed, by path.
  std::vector<Difference> changes();
  /// The ignored and sensitive files that the draft wrote, and such folders as "build/".
  std::vector<std::string> ignoredChanges();
  /// The same as `changes` for the real workspace's disk.
  std::vector<Difference> workspaceChanges();
  /// Durable. It does not change what the draft sees.
  void moveBase(const Files& files);
  /// Writes that are not logged, for changes that a log from elsewhere already describes.
  void put(const Files& files);

  /// How the view stood as a command started.
  struct CommandStart {
    uint64_t generation = 0;
    int64_t time = 0;
  };
  /// Call just before a command starts, so that no build of the user's passes for the draft's.
  /// Pass the result to `commandEnded`.
  CommandStart prepareCommand();
  /// The overlay may then look up afresh what the command has kept in use. True if the user has
  /// built meanwhile, from other sources, so that the command may have used their outputs.
  bool commandEnded(const CommandStart& start);
  /// Gives back what a scan of the workspace has freed, since there may be many such processes.
  static void releaseMemory();
  /// Readies the view for each of a command's calls, and then passes it on. `next` may be null.
  std::shared_ptr<sandbox::NoticeObserver> observer(std::shared_ptr<sandbox::NoticeObserver> next);

  /// For the view's watchers. It must not outlive this.
  tree::Underlay underlay();

 private:
  struct Parts;
  explicit Layer(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace lockstep::drafts
