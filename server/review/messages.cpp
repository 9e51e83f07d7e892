#include "server/review/messages.hpp"

#include "base/digest.hpp"
#include "base/text.hpp"
#include "workspace/text/lines.hpp"

namespace lockstep::review {
namespace {

Json lineRange(size_t start, size_t end) {
  return {{"start", {{"line", start}, {"character", 0}}},
          {"end", {{"line", end}, {"character", 0}}}};
}

Json viewsToJson(const std::vector<FileView>& views) {
  Json items = Json::array();
  for (const FileView& view : views) items.push(view.toJson());
  return items;
}

}  // namespace

DiffParams DiffParams::decode(const JsonReader& params) {
  return {params["turnId"].optionalText(), params["undone"].booleanOr(false)};
}

Json FileView::toJson() const {
  Json items = Json::array();
  for (const HunkView& hunk : hunks) {
    items.push({{"id", hunk.id},
                {"range", lineRange(hunk.afterStart, hunk.afterEnd)},
                {"beforeRange", lineRange(hunk.beforeStart, hunk.beforeEnd)},
                {"diff", hunk.diff}});
    if (hunk.kept) items.editItems().back().set("kept", true);
  }
  Json view{{"path", path}, {"before", before}, {"after", after}, {"diff", diff}};
  view.set("hunks", std::move(items));
  view.setIfPresent("notKept", notKept);
  view.setIfPresent("from", from);
  view.setIfPresent("turnId", turnId);
  return view;
}

Json DiffResult::toJson() const {
  Json result{{"files", viewsToJson(files)}, {"uncertain", viewsToJson(uncertain)}};
  if (undone) result.set("undone", viewsToJson(*undone));
  return result;
}

UndoParams UndoParams::decode(const JsonReader& params) {
  UndoParams decoded{.turnId = params["turnId"].optionalText(),
                     .path = params["path"].optionalText(),
                     .dryRun = params["dryRun"].booleanOr(false),
                     .merge = params["merge"].booleanOr(false)};
  if (const JsonReader hunks = params["hunks"]; hunks.present()) {
    decoded.hunks = hunks.optionalTexts();
    if (decoded.hunks->empty()) hunks.reject("is empty; leave it out to undo every hunk");
  }
  return decoded;
}

KeepParams KeepParams::decode(const JsonReader& params) {
  KeepParams decoded{.path = params["path"].optionalText()};
  if (const JsonReader hunks = params["hunks"]; hunks.present()) {
    decoded.hunks = hunks.optionalTexts();
    if (decoded.hunks->empty()) hunks.reject("is empty; leave it out to keep every hunk");
  }
  return decoded;
}

RedoParams RedoParams::decode(const JsonReader& params) {
  RedoParams decoded{params["path"].optionalText(), params["dryRun"].booleanOr(false),
                     params["turnId"].optionalText()};
  if (const JsonReader hunks = params["hunks"]; hunks.present()) {
    decoded.hunks = hunks.optionalTexts();
    if (decoded.hunks->empty()) hunks.reject("is empty; leave it out to redo every hunk");
  }
  return decoded;
}

Json UndoResult::toJson() const {
  Json paths = Json::array();
  Json reasons = Json::object();
  for (const Conflict& conflict : conflicts) {
    paths.push(conflict.path);
    reasons.editMembers().push_back({conflict.path, conflict.reason});
  }
  Json result{{"files", files},
              {"listed", listed},
              {"conflicts", std::move(paths)},
              {"reasons", std::move(reasons)},
              {"diff", diff}};
  result.setIfPresent("turnId", turnId);
  if (!mergeable.empty()) result.set("mergeable", mergeable);
  return result;
}

Json EvidenceResult::toJson() const {
  Json items = Json::array();
  for (const CommandEvidence& command : commands) {
    const events::CommandRecorded& record = command.record;
    Json item{{"callId", record.callId},
              {"command", record.command},
              {"outcome", record.outcome},
              {"exitCode", record.exitCode},
              {"current", command.current},
              {"verdict", events::nameOf(command.verdict)},
              {"changedSince", command.changedSince},
              {"background", record.background},
              {"unsaved", record.unsaved},
              {"sandbox", events::encode(record.sandbox)}};
    item.setIfPresent("reason", command.reason);
    items.push(std::move(item));
  }
  return {{"commands", std::move(items)}, {"tests", events::encode(tests)}};
}

BlobParams BlobParams::decode(const JsonReader& params) {
  const JsonReader digest = params["digest"];
  if (!isDigest(digest.text())) digest.reject("must be 64 lower-case hex digits");
  return {digest.text()};
}

Json BlobResult::toJson() const {
  return {{"text", bytes}, {"binary", workspace::looksBinary(bytes) || !isValidUtf8(bytes)}};
}

}  // namespace lockstep::review
