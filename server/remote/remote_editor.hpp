#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "server/editor/editor.hpp"
#include "server/remote/directory.hpp"
#include "workspace/documents/documents.hpp"

namespace lockstep::remote {

/// The editor of a process that has none of its own: one that another Lockstep of this workspace
/// serves. Its buffers are mirrored into `documents`, so the write path treats them as any others.
/// Each `refresh` looks for such an editor. Without one, there are simply no buffers.
class RemoteEditor final : public editor::Editor {
 public:
  RemoteEditor(Directory& directory, workspace::Documents& documents,
               async::Duration editorTimeout);

  /// Whether nothing is at work on the buffers, so that another editor's may take their place.
  std::function<bool()> isIdle;
  /// Told when the editor has gone, has stopped answering, or is not trusted.
  std::function<void(std::string_view message)> onWarning;
  static constexpr std::string_view goneWarning =
      "The editor has gone, so Lockstep goes on with the files on disk.";

  bool connected() const { return link_ != nullptr; }
  /// Whether the editor is not answering, and had unsaved text in this file when it stopped.
  bool withholds(const Path& file) const {
    return stalled_ && directory_.listsUnsaved(link_->name(), file);
  }

  bool native() const override { return native_; }
  Task<> refresh(std::vector<Path> paths, std::stop_token stop) override;
  bool holdsEdits() const override { return holdsEdits_; }
  Task<std::optional<std::string>> checkEdit(const editor::EditRequest& request,
                                             std::stop_token stop) override;
  void showWaiting(const std::optional<std::string>& reason) override;
  Task<editor::EditReply> applyEdit(const editor::EditRequest& request,
                                    std::stop_token stop) override;
  Task<> moved(std::string uri, Path from, Path to, std::stop_token stop) override;
  Task<bool> save(std::string uri, int64_t version, std::stop_token stop) override;
  Task<> reload(std::string uri, int64_t version, std::stop_token stop) override;
  Task<std::vector<editor::Diagnostic>> diagnostics(std::optional<std::string> uri,
                                                    std::chrono::milliseconds wait,
                                                    std::stop_token stop) override;

 private:
  void choose();
  void use(std::shared_ptr<Link> link);
  void release();
  void noteEnd(const Link* link);
  Task<> awaitEnd(Link* link);
  void noteChange(const JsonReader& change);
  void setStalled(bool stalled);
  Task<Json> ask(std::string method, Json params, std::stop_token stop);

  Directory& directory_;
  workspace::Documents& documents_;
  async::Duration patience_;
  std::shared_ptr<Link> link_;
  /// The editors whose connections have ended or were refused, though their sockets may be there.
  std::set<std::string> gone_;
  bool introduced_ = false;
  bool native_ = false;
  bool holdsEdits_ = false;
  bool stalled_ = false;
  /// All of its buffers, by URI. While it is stalled, `documents_` has only the unsaved ones.
  std::map<std::string, workspace::Document> buffers_;
};

}  // namespace lockstep::remote
