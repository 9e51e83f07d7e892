#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/async/task.hpp"
#include "base/files.hpp"
#include "workspace/text/position.hpp"

namespace lockstep::editor {

/// A change to one buffer, valid only at `version`.
struct BufferEdit {
  std::string uri;
  Path path;
  int64_t version = 0;
  /// In order, apart from each other, and all in terms of the text before any of them.
  std::vector<workspace::TextEdit> edits;
  /// The whole text afterwards, for an editor that takes no ranges.
  std::string text;
};

/// Changes that the editor is to make as one step.
struct EditRequest {
  std::vector<BufferEdit> edits;
  /// What the editor calls the step in its undo history.
  std::string label;
  /// How long it has been held for a busy editor.
  std::chrono::milliseconds waited{};
};

struct EditReply {
  bool applied = false;
  /// The editor's words, if it refused.
  std::string reason;
  /// It refused only because the user is in the middle of a command.
  bool busy = false;
};

struct Diagnostic {
  Path path;
  workspace::Range range;
  /// As in LSP: 1 is an error, 2 a warning, 3 information and 4 a hint.
  int severity = 1;
  std::string message;
};

/// The editor, as the write path sees it. The front end that implements it also reports the buffers
/// to `Host::documents()`. Every wait throws `Cancelled` if stopped first.
class Editor {
 public:
  Editor() = default;
  Editor(const Editor&) = delete;
  Editor& operator=(const Editor&) = delete;
  virtual ~Editor() = default;

  /// A native editor applies several documents as one, reports the change before it replies, and
  /// can save, reload and list diagnostics. A plain one is only asked to apply, a document a time.
  virtual bool native() const = 0;

  /// Called just before these files are read or checked. An editor that does not report changes as
  /// they happen brings `Host::documents()` up to date here.
  virtual Task<> refresh(std::vector<Path> /*paths*/, std::stop_token /*stop*/) { co_return; }

  /// Whether it can say that an edit would disturb the user's own command, such as a completion.
  virtual bool holdsEdits() const { return false; }
  /// Why the edit must wait, if it must.
  virtual Task<std::optional<std::string>> checkEdit(const EditRequest& /*request*/,
                                                     std::stop_token /*stop*/) {
    co_return std::nullopt;
  }
  /// Shows why an edit is being held, or with no reason that none is.
  virtual void showWaiting(const std::optional<std::string>& /*reason*/) {}

  /// An error from the editor is a refusal. It throws only if the outcome is unknown.
  virtual Task<EditReply> applyEdit(const EditRequest& request, std::stop_token stop) = 0;
  /// Gives the buffer of `uri`, whose file was at `from`, the file's new name. Both paths are real.
  virtual Task<> moved(std::string /*uri*/, Path /*from*/, Path /*to*/, std::stop_token /*stop*/) {
    co_return;
  }
  /// False if the version no longer holds, or the editor could not save.
  virtual Task<bool> save(std::string uri, int64_t version, std::stop_token stop) = 0;
  virtual Task<> reload(std::string uri, int64_t version, std::stop_token stop) = 0;
  /// For one document, or for all. If a checker is at work on a recent change, the editor may wait
  /// this long for it.
  virtual Task<std::vector<Diagnostic>> diagnostics(std::optional<std::string> uri,
                                                    std::chrono::milliseconds wait,
                                                    std::stop_token stop) = 0;
};

}  // namespace lockstep::editor
