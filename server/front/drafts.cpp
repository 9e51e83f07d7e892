#include "server/front/drafts.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/counts.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"

namespace lockstep::front {

ListedSession ListedSession::of(const Json& item) {
  ListedSession session{.sessionId = item["sessionId"].text(),
                        .title = item["title"].text(),
                        .progress = item["state"].text(),
                        .isSubagent = item["kind"].text() == "subagent",
                        .listed = item};
  if (item.contains("draft")) session.draft = events::decode<events::DraftStatus>(item["draft"]);
  return session;
}

std::string_view ListedSession::kind() const {
  if (draft) return events::nameOf(draft->state);
  return isSubagent ? "sub-agent" : "session";
}

std::string ListedSession::label() const {
  return fmt::format("{}{}{}", listed["parentId"].text().empty() ? "" : "└ ",
                     title.empty() ? "(no prompt yet)" : firstLine(title, 100),
                     draft && draft->target ? fmt::format("  (on {})", *draft->target) : "");
}

Task<std::vector<ListedSession>> listDrafts(api::Host& host, std::string current,
                                            std::stop_token stop) {
  const Json none = Json::object();
  const Json result = co_await request(host, "session/list", none, stop);
  std::map<std::string, std::vector<ListedSession>> childrenOf;
  for (const Json& item : result["sessions"].items())
    childrenOf[item["parentId"].text()].push_back(ListedSession::of(item));

  const auto needsAttention = [](const ListedSession& one) {
    return one.draft ? !one.isDraft(events::DraftState::discarded) : one.progress != "idle";
  };
  std::vector<ListedSession> rows;
  const std::vector<ListedSession> parents = std::exchange(childrenOf[""], {});
  for (const ListedSession& parent : parents) {
    const std::vector<ListedSession> children = std::exchange(childrenOf[parent.sessionId], {});
    const bool isCurrent = parent.sessionId == current ||
                           std::ranges::count(children, current, &ListedSession::sessionId) > 0;
    if ((parent.draft && needsAttention(parent)) || (isCurrent && !children.empty()) ||
        std::ranges::any_of(children, needsAttention)) {
      rows.push_back(parent);
      rows.insert(rows.end(), children.begin(), children.end());
    }
  }
  // A draft holds its disk even once its parent has been deleted.
  for (const auto& [parentId, orphans] : childrenOf)
    std::ranges::copy_if(orphans, std::back_inserter(rows), needsAttention);
  co_return rows;
}

std::string describe(const ListedSession& session, size_t idLength) {
  return fmt::format("{}  {:<9}  {:<7}  {}", session.sessionId.substr(0, idLength), session.kind(),
                     session.progress, session.label());
}

std::string kindOf(const std::optional<events::DraftStatus>& draft, bool isSubagent) {
  if (!draft) return isSubagent ? "sub-agent" : "";
  const bool open = draft->state == events::DraftState::open;
  return fmt::format("{}{}draft{}", isSubagent ? "sub-agent's " : "",
                     open ? "" : fmt::format("{} ", events::nameOf(draft->state)),
                     draft->target ? " on " + *draft->target : "");
}

Task<bool> isAtWork(api::Host& host, std::string sessionId, std::stop_token stop) {
  const Json none = Json::object();
  const Json result = co_await request(host, "session/list", none, stop);
  for (const Json& item : result["sessions"].items()) {
    if (item["sessionId"].text() == sessionId) co_return item["state"].text() != "idle";
  }
  co_return false;
}

Task<std::vector<std::string>> listTargets(api::Host& host, std::stop_token stop) {
  std::vector<std::string> names;
  const Json none = Json::object();
  const Json result = co_await request(host, "target/list", none, stop);
  names.reserve(result["targets"].items().size());
  for (const Json& target : result["targets"].items()) names.push_back(target["name"].text());
  co_return names;
}

DraftDiff DraftDiff::of(const Json& result) {
  DraftDiff diff;
  diff.paths.reserve(result["files"].items().size());
  for (const Json& file : result["files"].items()) {
    diff.paths.push_back(file["path"].text());
    diff.text += file["diff"].text();
    for (const Json& hunk : file["hunks"].items()) {
      for (const std::string_view line : split(hunk["diff"].text(), '\n')) {
        if (line.starts_with('+')) ++diff.added;
        if (line.starts_with('-')) ++diff.removed;
      }
    }
  }
  std::vector<std::string> ignored = JsonReader(result)["ignored"].optionalTexts();
  std::vector<std::string> sentences;
  if (std::erase(ignored, ".git/") > 0)
    sentences.emplace_back("Only files are merged: any commits and branches stay in the draft.");
  if (!ignored.empty())
    sentences.push_back("Ignored, so a merge leaves them: " + firstLine(join(ignored, ", "), 400));
  diff.leftBehind = join(sentences, " ");
  return diff;
}

std::string DraftDiff::summary() const {
  if (paths.empty()) return "no changes";
  return fmt::format("{} +{} -{}", countOfFiles(paths.size()), added, removed);
}

Task<Json> mergeAsPreviewed(api::Host& host, Json params, Json preview, std::stop_token stop) {
  co_await requireAsPreviewed(host, "draft/merge", params, std::move(preview), stop);
  params.set("dryRun", false);
  co_return co_await request(host, "draft/merge", params, stop);
}

}  // namespace lockstep::front
