#pragma once

#include <functional>
#include <map>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "base/async/sync.hpp"
#include "server/editor/editor.hpp"
#include "workspace/documents/documents.hpp"

namespace lockstep::edits {

/// An edit on its way to one buffer.
struct BufferChange {
  /// Plans the edit from the document's text to `target`. It diffs, so make it off the loop.
  BufferChange(const workspace::Document& document, std::string target);

  editor::BufferEdit edit;
  workspace::Text before;
  /// The editor has reported a text that holds the edit.
  bool confirmed = false;
};

struct BufferOutcome {
  enum class Kind {
    /// Every edit is in its buffer.
    applied,
    /// None is.
    refused,
    /// None is, because the user is in the middle of a command.
    busy,
    /// Some may be, now or later.
    unconfirmed,
  };

  Kind kind = Kind::applied;
  std::string reason;
};

/// The open buffers and the editor that has them. What became of an edit is judged by the changes
/// that the editor reports, never by its reply alone.
class Buffers {
 public:
  explicit Buffers(async::Duration editorTimeout) : editorTimeout_(editorTimeout) {}
  void setEditorTimeout(async::Duration timeout) { editorTimeout_ = timeout; }

  workspace::Documents documents;
  editor::Editor* editor = nullptr;
  /// Whether another window is attached to a session here, so the user may have left the editor.
  std::function<bool()> hasGuests = [] { return false; };

  /// How long the editor may take to say whether it is busy. Its own user can wait without limit.
  std::optional<async::Duration> checkPatience() const {
    return hasGuests() ? std::optional(editorTimeout_) : std::nullopt;
  }

  /// The files as the user sees them.
  Task<std::vector<workspace::FileState>> states(std::vector<workspace::RootedPath> paths,
                                                 std::stop_token stop);
  /// Call it before using `documents` as a whole: another process's editor may have news.
  Task<> catchUp();
  /// Must hear of every event of `documents`.
  void note(const workspace::Document& document);

  /// All or nothing, as far as the editor allows. One call at a time.
  Task<BufferOutcome> apply(std::vector<BufferChange>& changes, std::string label,
                            std::chrono::milliseconds waited, std::stop_token stop);
  /// Has the buffers of a file that was moved take its new name. Both files' states wait for that.
  void follow(const Path& from, const workspace::RootedPath& to);
  /// False if the editor cannot save, or did not.
  Task<bool> save(workspace::Document document, std::stop_token stop);
  Task<> close();

 private:
  using Batch = std::vector<BufferChange*>;

  Task<std::vector<workspace::FileState>> look(const std::vector<workspace::RootedPath>& paths,
                                               std::stop_token stop);
  Task<BufferOutcome> send(const Batch& batch, const std::string& label,
                           std::chrono::milliseconds waited, std::stop_token stop);
  Task<std::optional<editor::EditReply>> ask(const editor::EditRequest& request,
                                             std::stop_token stop);
  Task<> confirm(const Batch& batch, async::Duration patience, bool untilAnyChange);
  Task<bool> takeBack(BufferChange& change, const std::string& label);
  void reloadIfBehind(const workspace::FileState& state);
  Task<> reload(workspace::Document document);
  Task<> requestMove(std::string uri, Path from, workspace::RootedPath to);

  async::Duration editorTimeout_;
  /// The texts reported since an edit was sent and not yet examined, by URI.
  std::map<std::string, std::vector<workspace::Text>> reported_;
  async::Condition changed_;
  /// The digest that each buffer was last asked to catch up with.
  std::map<std::string, std::string> reloads_;
  /// The disk's digest in each conflict that no save turned out to explain.
  std::map<std::string, std::optional<std::string>> conflicts_;
  /// The old and new paths of the moves that the editor has yet to follow.
  std::multiset<Path> moving_;
  async::Condition followed_;
  async::TaskGroup background_;
  std::stop_source closing_;
};

}  // namespace lockstep::edits
