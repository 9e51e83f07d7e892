#pragma once

#include "server/events/event.hpp"
#include "server/events/permissions.hpp"

namespace lockstep::events {

enum class Answer { allow, allowSession, allowAlways, deny };
inline const Names& namesOf(Answer /*type*/) {
  static const Names names = {"allow", "allowSession", "allowAlways", "deny"};
  return names;
}

struct Choice {
  Answer answer = Answer::deny;
  std::string label;

  void fields(auto& f) {
    f("decision", answer);
    f("label", label);
  }
};

/// A part of a patch that the user can accept or decline.
struct OfferedHunk {
  std::string id;
  std::string path;
  workspace::Range range;
  std::string diff;

  void fields(auto& f) {
    f("id", id);
    f("path", path);
    f("range", range);
    f("diff", diff);
  }
};

/// What a call would do, for the user to judge.
struct Preview {
  std::optional<std::string> diff;
  std::optional<std::vector<OfferedHunk>> hunks;
  /// Files with unsaved changes, which the command would not see.
  std::vector<std::string> unsaved;
  /// Those of a call to an MCP server or an extension.
  Json arguments;

  void fields(auto& f) {
    f("diff", diff);
    f("hunks", hunks);
    f.unlessEmpty("unsaved", unsaved);
    f.unlessEmpty("arguments", arguments);
  }
};

/// How long a new question ignores input, which was meant for whatever was there before.
inline constexpr std::chrono::milliseconds questionSettleTime{400};

/// A question for the user.
struct ApprovalRequested {
  static constexpr std::string_view type = "approval.requested";

  std::string approvalId;
  std::string callId;
  std::string title;
  std::vector<Choice> choices = {{Answer::allow, "Allow once"}, {Answer::deny, "Deny"}};
  Preview preview;
  /// Why it asks.
  std::optional<std::string> reason;
  std::string command;
  Permissions permissions;
  /// Its name, if it is an extension that asks.
  std::string extension;

  /// As plain text: its title, the whole command, the permissions, and why it asks.
  std::string text() const;

  void fields(auto& f) {
    f("approvalId", approvalId);
    f("callId", callId);
    f("title", title);
    f("choices", choices);
    preview.fields(f);
    f("reason", reason);
    f.unlessEmpty("command", command);
    f.unlessEmpty("permissions", permissions);
    f.unlessEmpty("extension", extension);
  }
};

/// The user's answer to a question.
struct Consent {
  Answer answer = Answer::allow;
  /// False if policy allowed the call without a question.
  bool asked = false;
  std::string reason;
  /// The ids of the accepted hunks, if the user chose among them. All are among those offered.
  std::optional<std::vector<std::string>> hunks;

  bool allowed() const { return answer != Answer::deny; }
};

/// An `Answer`, or that the question was withdrawn.
enum class Resolution { allow, allowSession, allowAlways, deny, cancelled };
inline const Names& namesOf(Resolution /*type*/) {
  static const Names names = {"allow", "allowSession", "allowAlways", "deny", "cancelled"};
  return names;
}

Resolution resolutionOf(Answer answer);

struct ApprovalResolved {
  static constexpr std::string_view type = "approval.resolved";

  std::string approvalId;
  Resolution decision = Resolution::cancelled;
  std::string reason;
  std::optional<std::vector<std::string>> hunks;

  void fields(auto& f) {
    f("approvalId", approvalId);
    f("decision", decision);
    f.unlessEmpty("reason", reason);
    f("hunks", hunks);
  }
};

struct GrantAdded {
  static constexpr std::string_view type = "grant.added";

  std::vector<std::string> grants;
  /// The session that they hold for. With none, they hold for the workspace.
  std::optional<std::string> sessionId;

  void fields(auto& f) {
    f("grants", grants);
    f("sessionId", sessionId);
  }
};

}  // namespace lockstep::events
