#include "server/api/attached_editors.hpp"

#include <fmt/format.h>

#include "server/remote/buffer_messages.hpp"

namespace lockstep::api {

AttachedEditors::AttachedEditors(edits::Files& files)
    : files_(files), next_(std::exchange(files.writer.observer, this)) {}

AttachedEditors::~AttachedEditors() { files_.writer.observer = next_; }

void AttachedEditors::listenTo(remote::Link& guest) {
  guest.peer().onNotification("window/unsaved", [this, &guest](const JsonReader& params) {
    Report report{.mustBeAsked = params["mustBeAsked"].boolean()};
    for (const JsonReader& path : params["paths"].items())
      report.unsaved.insert(remote::decodePath(path));
    reports_[&guest] = std::move(report);
  });
}

Json AttachedEditors::describeOwn() const {
  Json paths = Json::array();
  for (const workspace::Document& document : files_.documents().all()) {
    if (document.outOfSync || document.touched()) paths.push(remote::encodePath(document.path));
  }
  return {{"paths", std::move(paths)}, {"mustBeAsked", !files_.buffers.editor->native()}};
}

void AttachedEditors::reportTo(const std::shared_ptr<remote::Link>& holder) {
  holder->answer("window/lookAt", [this](const JsonReader& params, std::stop_token stop) {
    return lookAt(params, std::move(stop));
  });
  holders_.emplace_back(holder);
  reported_ = Json();
  noteDocument();
}

void AttachedEditors::noteDocument() {
  std::erase_if(holders_, [](const auto& holder) { return holder.expired(); });
  if (holders_.empty()) return;
  Json now = describeOwn();
  if (now == reported_) return;
  reported_ = std::move(now);
  for (const std::weak_ptr<remote::Link>& holder : holders_) {
    if (const auto link = holder.lock()) link->peer().notify("window/unsaved", reported_);
  }
}

/// What it finds is reported ahead of the answer.
Task<Json> AttachedEditors::lookAt(const JsonReader& params, std::stop_token stop) {
  std::vector<Path> paths;
  for (const JsonReader& path : params["paths"].items()) paths.push_back(remote::decodePath(path));
  co_await files_.buffers.editor->refresh(std::move(paths), stop);
  co_return nullptr;
}

Task<> AttachedEditors::requireNoneUnsaved(const std::vector<edits::WrittenFile>& planned) {
  constexpr std::chrono::seconds longestPatience{5};
  const auto patience = std::min<async::Duration>(files_.settings.editorTimeout, longestPatience);
  Json params{{"paths", Json::array()}};
  for (const edits::WrittenFile& file : planned)
    params.edit("paths").push(remote::encodePath(file.path.absolute()));
  const auto earlier = reports_;
  for (const auto& guest : earlier) {
    if (!guest.second.mustBeAsked || !reports_.contains(guest.first)) continue;
    try {
      co_await guest.first->askWithin(patience, "window/lookAt", params, std::stop_token());
    } catch (const Failure&) {
      continue;  // What it last reported stands.
    }
  }
  for (const edits::WrittenFile& file : planned) {
    const Path path = file.path.absolute();
    // An edit to a buffer with unsaved text stays in that buffer, which may be the guest's own.
    if (const auto open = files_.documents().find(path); open && open->touched()) continue;
    if (isWithheld(path)) {
      throw Failure(Fault::unsavedChanges,
                    fmt::format("{} has unsaved changes in an editor that is not answering, and "
                                "may be suspended. Nothing was changed. Ask the user to resume it "
                                "or close it.",
                                file.path.name));
    }
    for (const auto& guest : reports_) {
      if (!guest.second.unsaved.contains(path)) continue;
      throw Failure(Fault::unsavedChanges,
                    fmt::format("{} has unsaved changes in another editor, whose buffers this "
                                "session does not use. Nothing was changed. Ask the user to save "
                                "or discard them first.",
                                file.path.name));
    }
  }
}

Task<> AttachedEditors::beforeWrite(call::SessionContext& session,
                                    const edits::WriteRequest& request,
                                    const std::vector<edits::WrittenFile>& planned) {
  co_await requireNoneUnsaved(planned);
  co_await next_->beforeWrite(session, request, planned);
}

Task<> AttachedEditors::afterWrite(call::SessionContext& session,
                                   const edits::WriteRequest& request,
                                   const std::vector<edits::WrittenFile>& written) {
  return next_->afterWrite(session, request, written);
}

}  // namespace lockstep::api
