#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "server/events/logged_change.hpp"
#include "server/review/messages.hpp"
#include "workspace/checkpoints/store.hpp"

/// What a run of changes comes to, without what others did in between. Everything here blocks.
namespace lockstep::review {

using events::LoggedChange;

/// Each file's changes, oldest first.
using ChangesByPath = std::map<std::string, std::vector<LoggedChange>>;

/// How many files' content an undo works on at once.
inline constexpr size_t mostLoaded = 500;

struct NetChange {
  std::string path;
  std::optional<workspace::Content> before;
  std::optional<workspace::Content> after;
  /// If set, the two sides mean nothing.
  std::optional<std::string> notKept;
  /// The sides as they are logged, if they have no content here: it is sensitive, or not kept.
  std::shared_ptr<const LoggedChange> unseen;
  /// The sides, while their content is left in the store.
  std::shared_ptr<const LoggedChange> unloaded;
  /// Where the agent moved the file from. In a step, that is where it is to go.
  std::string from;
  /// Whether a command has had a part in it.
  bool byCommand = false;

  /// Nothing if the changes cancel out. Where someone else changed the file between two of them,
  /// one side is a text that never existed, so that the difference is the agent's alone.
  static std::optional<NetChange> of(const std::vector<LoggedChange>& changes,
                                     checkpoints::Store& store);

  FileView view() const;
  /// The change that takes back these hunks of `view`, or all. Nothing if none is among them.
  std::optional<NetChange> reverse(const std::optional<std::set<std::string>>& hunks) const;
  LoggedChange logged() const;
  /// Frees the content. An undo of many files holds that of only a few at a time.
  void unload();
  /// A copy that has its content. Throws `conflict` if the store no longer does.
  NetChange loaded(checkpoints::Store& store) const;
  /// Puts both sides in the store, so that their digests can be read back.
  LoggedChange keep(checkpoints::Store& store) const;
};

/// The same content, and the same mode as far as that is known.
bool areAlike(const LoggedChange::Side& one, const LoggedChange::Side& other);

/// Follows a file's moves back to its first name. Empty if it was not moved.
std::string firstNameOf(const ChangesByPath& changes, const std::string& path);

/// For a file that was moved and also edited: the edit alone, under the new name.
std::optional<NetChange> editOfMoved(const ChangesByPath& changes, const NetChange& arrival,
                                     checkpoints::Store& store);

/// A file's diff in UTF-8, if `.editorconfig` names another encoding for it.
std::string readableDiff(const workspace::Roots& roots, const std::string& path, std::string diff);

/// Joins the diffs of files, and stops with a note before it outgrows what anyone would read.
class DiffText {
 public:
  bool isFull() const;
  /// Returns the lines that it took, as `diffLines` has them. Empty if it was left out.
  std::vector<size_t> add(const std::string& diff);
  /// Counts a file without looking at it.
  void skip() { ++leftOut_; }
  std::string finish() const;

 private:
  std::string text_;
  size_t lines_ = 0;
  size_t leftOut_ = 0;
};

}  // namespace lockstep::review
