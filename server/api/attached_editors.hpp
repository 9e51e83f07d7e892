#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "server/edits/files.hpp"
#include "server/remote/link.hpp"

namespace lockstep::api {

/// Turns use one editor's buffers. This keeps their writes from going behind the unsaved text of
/// any other editor that is attached. Such an editor says which files have any whenever that
/// changes, so the holder knows even while it is suspended.
class AttachedEditors final : public edits::WriteObserver {
 public:
  /// It puts itself in front of the writer's observer.
  explicit AttachedEditors(edits::Files& files);
  ~AttachedEditors() override;

  /// Whether the editor whose buffers are borrowed has unsaved text there, and is not answering.
  std::function<bool(const Path&)> isWithheld;

  /// At the holder, for each connection. `forget` it before it is destroyed.
  void listenTo(remote::Link& guest);
  void forget(remote::Link& guest) { reports_.erase(&guest); }

  /// At a server that has an editor of its own, for each holder.
  void reportTo(const std::shared_ptr<remote::Link>& holder);
  /// Must hear of every event of that editor's documents.
  void noteDocument();

  Task<> beforeWrite(call::SessionContext& session, const edits::WriteRequest& request,
                     const std::vector<edits::WrittenFile>& planned) override;
  Task<> afterWrite(call::SessionContext& session, const edits::WriteRequest& request,
                    const std::vector<edits::WrittenFile>& written) override;

 private:
  struct Report {
    std::set<Path> unsaved;
    /// The editor may not tell its server of typing until it is asked.
    bool mustBeAsked = false;
  };

  Json describeOwn() const;
  Task<Json> lookAt(const JsonReader& params, std::stop_token stop);
  Task<> requireNoneUnsaved(const std::vector<edits::WrittenFile>& planned);

  edits::Files& files_;
  edits::WriteObserver* next_;
  std::map<remote::Link*, Report> reports_;
  std::vector<std::weak_ptr<remote::Link>> holders_;
  Json reported_;
};

}  // namespace lockstep::api
