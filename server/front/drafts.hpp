#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/events/draft.hpp"
#include "server/front/requests.hpp"

/// What the front ends share in listing, reviewing and merging drafts.
namespace lockstep::front {

/// Goes before the title of a call or a question, where it could be taken for one about real files.
inline constexpr std::string_view inTheDraft = "In the draft: ";

/// Enough of a session's id to tell it from the others.
inline std::string shortId(const std::string& sessionId) { return sessionId.substr(0, 8); }

/// An item of `session/list`.
struct ListedSession {
  std::string sessionId;
  std::string title;
  /// "idle", "working", "waiting", or "unknown" if its process does not answer.
  std::string progress;
  std::optional<events::DraftStatus> draft;
  bool isSubagent = false;
  Json listed;

  static ListedSession of(const Json& item);
  bool isDraft(events::DraftState state) const { return draft && draft->state == state; }
  /// A draft's state, or else "sub-agent" or "session".
  std::string_view kind() const;
  /// With a draft's target. A sub-agent's is indented, to stand under its parent's.
  std::string label() const;
};

/// The drafts that are not discarded, the latest first, each followed by its sub-agents. Any other
/// session is there if it is `current` and has sub-agents, or has one that is at work or a draft.
Task<std::vector<ListedSession>> listDrafts(api::Host& host, std::string current,
                                            std::stop_token stop);
/// A line that starts with this much of the id.
std::string describe(const ListedSession& session, size_t idLength);
/// Such as "draft on cluster", "merged draft" or "sub-agent". Empty for an ordinary session.
std::string kindOf(const std::optional<events::DraftStatus>& draft, bool isSubagent);

/// A merged draft that is at work again may hold changes that are not logged yet.
Task<bool> isAtWork(api::Host& host, std::string sessionId, std::stop_token stop);

/// The names of the places, other than here, where a draft can run.
Task<std::vector<std::string>> listTargets(api::Host& host, std::stop_token stop);

/// The result of `draft/diff`.
struct DraftDiff {
  std::vector<std::string> paths;
  std::string text;
  /// Lines.
  size_t added = 0;
  size_t removed = 0;
  /// A sentence on the ignored files that a merge leaves behind, if there are any.
  std::string leftBehind;

  static DraftDiff of(const Json& result);
  /// Such as "2 files +3 -1".
  std::string summary() const;
};

/// Makes the merge whose dry run the user has agreed to. Throws `stale` if it would now differ.
Task<Json> mergeAsPreviewed(api::Host& host, Json params, Json preview, std::stop_token stop);

}  // namespace lockstep::front
