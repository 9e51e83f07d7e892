#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "server/call/session_context.hpp"
#include "server/edits/recent_versions.hpp"
#include "server/edits/shown_versions.hpp"
#include "workspace/checkpoints/store.hpp"
#include "workspace/documents/documents.hpp"

namespace lockstep::edits {

/// Judges one session's patches: which version the model made them against, and whether they would
/// destroy the user's lines. It adds to the log's `ShownVersions` what only this server can know:
/// the buffers as they were at the prompt. One patch uses it at a time.
class SessionVersions {
 public:
  SessionVersions(RecentVersions& recent, checkpoints::Store& store)
      : recent_(recent), store_(store) {}

  /// For each `user.message`.
  void notePrompt(const events::Event& event, const workspace::Documents& documents);
  void noteOpened(const workspace::Document& document);
  void noteMove(const Path& from, const Path& to);
  bool hadBuffersAtPrompt() const { return !atPrompt_.empty(); }
  /// When the versions that a command replaced had been written, by digest. The store, from which
  /// they are read back, does not know that.
  void noteReplaced(const std::map<std::string, int64_t>& writtenAt);

  /// Reads what has been logged since the last call. The rest rely on that.
  Task<> catchUp(call::SessionContext& session, workspace::Roots roots);

  /// The version that a patch with no digest was made against.
  struct Basis {
    /// False if the file has changed since, and that version is not known.
    bool known = true;
    ShownVersions::Digest digest;
  };
  /// `rewrites` says that the patch would replace the whole file.
  Task<Basis> basisOf(const workspace::FileState& state, bool rewrites);
  bool wasRead(const std::string& name) { return shown_.file(name).read; }
  /// How many of the model's patches to the file in a row were stale.
  int stalePatches(const std::string& name) { return shown_.file(name).stalePatches; }
  /// Whether any of this turn's was.
  bool wasStale(const std::string& name) { return shown_.file(name).wasStale; }

  /// The whole digest, if it starts so and is one that the session knows the file to have had.
  Task<std::optional<std::string>> completeDigest(const workspace::RootedPath& path,
                                                  std::string prefix);
  /// From memory or from the undo store.
  Task<std::optional<workspace::Content>> contentOf(const workspace::RootedPath& path,
                                                    std::string digest);

  /// Why the user must be asked before the file is changed to `after`, as `Authorship` words it.
  Task<std::optional<std::string>> objection(const workspace::FileState& state,
                                             std::optional<workspace::Content> after);

 private:
  struct Snapshot {
    workspace::Document document;
    std::shared_ptr<const std::string> disk;
  };

  /// A file's lines, as far as its versions have been taken.
  struct Lineage {
    Authorship authorship;
    /// Of the last version. None before the first.
    std::optional<std::string> digest;
    /// The last turn whose start has been taken.
    int64_t turn = 0;
  };

  bool predatesPrompt(const workspace::Content& content) const;
  Task<bool> isUnloggedWorkOfCommand(const workspace::FileState& state);
  /// Nothing unless the file was open then.
  Task<std::optional<workspace::FileState>> stateAtPrompt(const workspace::RootedPath& path);
  Task<> advance(Lineage& lineage, const workspace::RootedPath& path,
                 std::optional<workspace::Content> next, Author author, int64_t turn);

  RecentVersions& recent_;
  checkpoints::Store& store_;
  ShownVersions shown_;
  std::map<std::string, Lineage> lineages_;
  /// These are of the prompt that began the latest turn. Its `seq` names the turn.
  std::string turnId_;
  int64_t promptSeq_ = 0;
  std::string promptTime_;
  std::map<Path, Snapshot> atPrompt_;
  /// For the versions that this turn's commands replaced: whether each is newer than the prompt.
  std::map<std::string, bool> writtenSincePrompt_;
};

}  // namespace lockstep::edits
