#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "server/edits/authorship.hpp"
#include "server/events/calls.hpp"
#include "server/events/changes.hpp"
#include "workspace/paths/roots.hpp"

namespace lockstep::edits {

/// Which version of each file a conversation has been shown, and which versions came before. It is
/// a fold over the log, so it is the same after a restart or a fork.
class ShownVersions {
 public:
  /// None for a file that does not exist.
  using Digest = std::optional<std::string>;

  struct Version {
    Digest digest;
    Author author = Author::user;
    /// Of the event that tells of it.
    int64_t seq = 0;
  };

  /// What the model's own changes have made of a file that it was never shown.
  struct OwnChanges {
    Digest from;
    Digest to;
  };

  struct File {
    /// Whether there is a `digest`: the last one shown, carried over the model's own changes.
    bool shown = false;
    Digest digest;
    /// The model has read or created it, so a whole rewrite is not blind.
    bool read = false;
    /// When a search or a command that showed lines of it began, as events give times.
    std::string searchedAt;
    /// These three are for the current turn.
    std::optional<OwnChanges> ownChanges;
    int stalePatches = 0;
    bool wasStale = false;

    /// Every digest that the log has for it.
    std::set<std::string> digests;
    /// The latest versions, until someone takes them.
    std::deque<Version> versions;
    /// Set if those go on from another file's.
    std::optional<std::string> movedFrom;
  };

  static std::vector<std::string> eventTypes();
  int64_t lastSeq() const { return lastSeq_; }
  /// It resolves paths, so call it off the loop.
  void apply(const events::Event& event, const workspace::Roots& roots);

  /// By its name in results.
  File& file(const std::string& name) { return files_[name]; }
  /// Whether one of the model's commands of this turn was running at that time.
  bool ranCommandAt(const std::string& time) const;

 private:
  /// Something in a result or a prompt, which counts once a reply has been written after it.
  struct Mention {
    enum class Kind { read, search, patched, stale, staleUnexplained };

    Kind kind = Kind::read;
    int64_t seq = 0;
    std::string name;
    Digest digest;
    std::string time;
  };

  struct OpenCall {
    std::string tool;
    /// The file that it reads, or those that it may print.
    std::vector<std::string> paths;
    std::string time;
  };

  static std::vector<std::string> pathsOf(const events::ToolRequested& call);

  void addResult(const events::Event& event, const workspace::Roots& roots);
  void addChanges(const events::FilesChanged& changed, int64_t seq);
  void sight(const Mention& sighting);
  void show(const Mention& sighting);

  std::map<std::string, File> files_;
  /// By file name, and for each file in order.
  std::multimap<std::string, Mention> unsent_;
  /// The ids in the model's last reply, and those of its calls that have started.
  std::set<std::string> replied_;
  std::map<std::string, OpenCall> openCalls_;
  /// The calls that came by `tool/call`, of which the model hears nothing.
  std::set<std::string> requestedCalls_;
  /// When each of the model's commands of this turn began and ended.
  std::vector<std::pair<std::string, std::string>> commands_;
  int64_t lastSeq_ = 0;
};

}  // namespace lockstep::edits
