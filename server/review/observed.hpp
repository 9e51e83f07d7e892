#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "server/config/paths.hpp"
#include "server/config/settings.hpp"
#include "server/events/logged_change.hpp"
#include "server/review/commands.hpp"
#include "server/review/unfinished_command.hpp"
#include "workspace/checkpoints/states.hpp"
#include "workspace/documents/document.hpp"

namespace lockstep::review {

/// What is known of who else has been writing since the last sweep. Paths are absolute.
struct OtherWriters {
  struct Save {
    std::shared_ptr<const std::string> bytes;
    /// The file's, when word of the save came.
    std::optional<tree::Stamp> stamp;
  };

  /// What the editor last saved.
  std::map<Path, Save> saves;
  /// Written through the write path, which logs them itself.
  std::set<Path> patched;
  /// The open buffers, whose save may not have been announced yet.
  std::vector<workspace::Document> documents;
};

/// One root's sweep, with the changes of others taken out.
struct Observation {
  Path root;
  checkpoints::Sweep sweep;
  std::vector<checkpoints::Change> byOthers;
  /// Changes to another name of a file that a command sent a notice for.
  std::map<CommandId, std::vector<checkpoints::Change>> byLinks;
  /// Versions that an earlier sweep found, and that have turned out to be the editor's writing.
  std::vector<std::pair<std::string, std::optional<checkpoints::Version>>> retracted;
};

/// The state of the files that a command saw, by root.
using Seen = std::map<Path, checkpoints::Manifest>;
/// The same, as the digests of stored manifests.
using StoredState = std::map<Path, std::string>;

/// The baselines of the roots. Everything here blocks, and is for one thread at a time.
class Observed {
 public:
  /// What the settings say of what is kept.
  struct Rules {
    explicit Rules(const config::Settings& settings)
        : sensitive(settings.sandbox.sensitive),
          storeBytes(static_cast<uint64_t>(settings.checkpointStoreBytes)),
          fileBytes(static_cast<uint64_t>(settings.checkpointFileBytes)) {}
    bool operator==(const Rules&) const = default;

    std::vector<std::string> sensitive;
    uint64_t storeBytes;
    uint64_t fileBytes;
  };

  Observed(Rules rules, const config::Paths& paths, checkpoints::Store& store,
           tree::Watchers& watchers);

  /// Safe on any thread while a command runs.
  const Rules& rules() const { return rules_; }
  /// Forgets the baselines, so no command may be running.
  void setRules(Rules rules);

  std::vector<Observation> sweep(const workspace::Roots& roots, const OtherWriters& others,
                                 const std::stop_token& stop);
  /// Puts what a change needs in the store, or names why not. Nothing if the bytes are the same.
  std::optional<LoggedChange> keep(const Path& root, const checkpoints::Change& change);

  Seen present(const std::vector<ShownBuffer>& buffers);
  /// For each state, the names of the files that differ now. Nothing if that cannot be known.
  std::vector<std::optional<std::vector<std::string>>> changedSince(
      const std::vector<StoredState>& states, const std::vector<ShownBuffer>& buffers);

  /// These three say how the last sweep left a root's baseline, and are safe on any thread.
  bool covers(const Path& root, std::string_view path) const;
  std::optional<checkpoints::TrackedFile> find(const Path& root, std::string_view path) const;
  bool hadFile(const Path& root, std::string_view folder, bool (*isWanted)(std::string_view)) const;

  bool tracks(const Path& root) const;
  const checkpoints::Baseline& baselineOf(const Path& root) const {
    return tracked_.at(root)->baseline;
  }
  /// The digests that the log has for a file, by its name.
  using KnownDigests = std::function<std::set<std::string>(const std::string&)>;
  /// Keeps what has changed since a command of an earlier server began. Throws if it cannot tell.
  std::vector<LoggedChange> keepSince(const UnfinishedCommand& command, const KnownDigests& known);

 private:
  struct Root {
    Root(const Path& path, std::shared_ptr<tree::Watcher> watcher,
         const checkpoints::Capturer& capturer, checkpoints::Baseline::Options options,
         checkpoints::Store& store)
        : baseline(path, std::move(watcher), capturer, std::move(options)),
          states(baseline, store) {}

    checkpoints::Baseline baseline;
    checkpoints::States states;
  };

  struct Save : OtherWriters::Save {
    /// The file as the last sweep found it.
    std::optional<checkpoints::TrackedFile> earlier;

    /// Whether that sweep looked after the save, and so took it for a command's work.
    bool wasSwept() const {
      return earlier && stamp &&
             (earlier->stamp == *stamp || earlier->stamp.changed > stamp->changed);
    }
  };

  void splitAtSave(Observation& seen, const std::string& path, const Save& save,
                   const std::optional<checkpoints::TrackedFile>& file) const;
  checkpoints::Version rebuild(const checkpoints::Baseline& baseline, const std::string& path,
                               const checkpoints::Mark& mark, const KnownDigests& known);
  void followRoots(const workspace::Roots& roots);
  Observation observe(Root& root, const OtherWriters& others, const std::stop_token& stop) const;

  Rules rules_;
  const config::Paths& paths_;
  checkpoints::Store& store_;
  tree::Watchers& watchers_;
  checkpoints::Capturer capturer_;
  workspace::Roots roots_;
  std::map<Path, std::unique_ptr<Root>> tracked_;
  /// Held while the baselines change.
  mutable std::mutex sweeping_;
};

}  // namespace lockstep::review
