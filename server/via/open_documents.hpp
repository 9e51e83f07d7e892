#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "protocol/json_reader.hpp"
#include "server/via/root_map.hpp"
#include "workspace/documents/text.hpp"

namespace lockstep::via {

/// Keeps the text of the editor's buffers, so that each new far server can be given them as they
/// are now. Only those in the workspace are passed on.
class OpenDocuments {
 public:
  using Notify = std::function<void(std::string_view method, Json params)>;

  /// `notify` sends to the far server, if there is one. The map must outlive this.
  OpenDocuments(RootMap& map, Notify notify) : map_(map), notify_(std::move(notify)) {}

  /// Told of a buffer that is no longer passed on, since its file has become a link.
  std::function<void(const Path& path)> onWithdrawn;

  void setCounting(const workspace::Counting& counting) { counting_ = counting; }
  /// Takes the editor's notification. Returns false if it is not about a document.
  bool take(std::string_view method, Json& params);
  /// For a message that could not be parsed, and may have been a change.
  void noteUnreadable(std::string_view message);

  /// For a new far server.
  void sendAll();
  /// After the roots, or what is sensitive, have changed.
  void reshare();

 private:
  struct Document {
    /// Where its text came from. A link that is removed later must not make it the workspace's.
    Path real;
    workspace::Text text;
    int64_t version = 0;
    /// What the editor has said of this version, if only by saving it.
    std::optional<bool> dirty;
    bool outOfSync = false;
  };

  void change(Document& document, const JsonReader& params) const;
  void send(const std::string& uri, const Document& document);
  void withdraw(const std::string& uri);
  void sendOutOfSync(const std::string& farUri);

  RootMap& map_;
  Notify notify_;
  workspace::Counting counting_;
  std::map<std::string, Document> byUri_;
};

}  // namespace lockstep::via
