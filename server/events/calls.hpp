#pragma once

#include "server/config/settings.hpp"
#include "server/events/content.hpp"
#include "server/events/error.hpp"
#include "server/events/event.hpp"

namespace lockstep::events {

enum class CallKind { read, search, edit, execute, other };
inline const Names& namesOf(CallKind /*type*/) {
  static const Names names = {"read", "search", "edit", "execute", "other"};
  return names;
}

/// A call in words, for every front end to show.
struct CallWording {
  CallKind kind = CallKind::other;
  /// One line, such as "Read src/a.c" or "Run make".
  std::string title;
  /// As the arguments spell them.
  std::vector<std::string> paths;

  void fields(auto& f) {
    f("kind", kind);
    f("title", title);
    f("paths", paths);
  }
};

struct ToolRequested {
  static constexpr std::string_view type = "tool.requested";

  std::string callId;
  std::string name;
  Json arguments;
  CallWording wording;

  void fields(auto& f) {
    f("callId", callId);
    f("name", name);
    f("arguments", arguments);
    wording.fields(f);
  }
};

struct PolicyDecided {
  static constexpr std::string_view type = "policy.decided";

  std::string callId;
  config::Decision decision = config::Decision::deny;
  std::string reason;

  void fields(auto& f) {
    f("callId", callId);
    f("decision", decision);
    f("reason", reason);
  }
};

enum class CallStatus { ok, failed, stale };
inline const Names& namesOf(CallStatus /*type*/) {
  static const Names names = {"ok", "failed", "stale"};
  return names;
}

/// A result in words.
struct ResultWording {
  /// One line, such as "exit 1" or "3 matches".
  std::string summary;
  /// A command that did not succeed has `failed` too.
  CallStatus status = CallStatus::failed;

  void fields(auto& f) {
    f("summary", summary);
    f("status", status);
  }
};

struct ToolFinished {
  static constexpr std::string_view type = "tool.finished";

  std::string callId;
  /// `ok`, and then `error` or the tool's own members.
  Json result;
  /// What the model is shown. If there is none, it is shown `result`.
  Content content;
  ResultWording wording;

  void fields(auto& f) {
    f("callId", callId);
    f("result", result);
    f.unlessEmpty("content", content);
    wording.fields(f);
  }
};

/// The members of a result that mean the same whichever tool gave it.
struct CommonResult {
  bool ok = false;
  Error error;
  /// Set for a command.
  std::optional<std::string> outcome;
  int64_t exitCode = 0;
  std::string output;
  std::string diff;

  void fields(auto& f) {
    f("ok", ok);
    f("error", error);
    f("outcome", outcome);
    f("exitCode", exitCode);
    f("output", output);
    f("diff", diff);
  }
};

}  // namespace lockstep::events
