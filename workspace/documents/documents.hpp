#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "workspace/documents/file_state.hpp"

namespace lockstep::workspace {

/// One of `didChange`'s changes. With no range it replaces the whole text.
struct ContentChange {
  std::optional<Range> range;
  std::string text;
};

/// What the buffer's file holds now, or null. It is read only if it has changed since the baseline.
std::shared_ptr<const std::string> diskBytesOf(const Document& document);

/// The editor's open buffers. For one thread; the snapshots that it gives out are for any.
///
/// Opening, saving and reloading read the file at once: what it held at that point in the stream of
/// messages is what later tells the user's changes from everyone else's.
class Documents {
 public:
  enum class Event { opened, changed, saved, declared, closed };
  /// Called after each event, and after each change of a batch. It must not change this object.
  using Listener = std::function<void(Event, const Document&)>;

  void setListener(Listener listener) { listener_ = std::move(listener); }
  void setCounting(const Counting& counting) { counting_ = counting; }
  const Counting& counting() const { return counting_; }

  /// Opening a document again replaces it.
  void open(const std::string& uri, const Path& path, int64_t version, std::string_view text);
  /// Throws `invalidArguments` if a change does not fit. The document is then out of sync until it
  /// is sent whole, saved or opened again.
  void change(const std::string& uri, int64_t version, std::span<const ContentChange> changes);
  /// For a change that could not even be decoded.
  void markOutOfSync(const std::string& uri);
  void saved(const std::string& uri);
  /// Ignored unless `version` is the current one.
  void declare(const std::string& uri, int64_t version, bool dirty);
  void close(const std::string& uri);
  /// Takes a buffer as another process knows it, baseline and all. `event` is not `closed`.
  void mirror(Event event, const Document& document);
  /// Moves the baseline forward if the state found that the buffer agrees with a newer file.
  void learn(const FileState& state);

  const Document* findUri(const std::string& uri) const;
  /// If the file is open under several names, the one with unsaved changes.
  std::optional<Document> find(const Path& real) const;
  /// One for each file.
  std::vector<Document> all() const;

 private:
  Document& require(const std::string& uri);
  void publish(Event event, Document& document);
  Text makeText(std::string_view text) const;
  void applyChanges(Document& document, std::span<const ContentChange> changes);

  Counting counting_;
  std::map<std::string, Document> byUri_;
  uint64_t revisions_ = 0;
  Listener listener_;
};

}  // namespace lockstep::workspace
