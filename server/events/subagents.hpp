#pragma once

#include "server/config/settings.hpp"
#include "server/events/turn.hpp"

namespace lockstep::events {

/// How far another session's log had got. The log that has this vouches for those events.
struct LogLink {
  int64_t length = 0;
  /// The hash of the last of them.
  std::string head;

  void fields(auto& f) {
    f("length", length);
    f("head", head);
  }
};

struct SubagentStarted {
  static constexpr std::string_view type = "subagent.started";

  std::string callId;
  std::string sessionId;
  std::string title;
  bool draft = false;
  std::optional<std::string> model;

  void fields(auto& f) {
    f("callId", callId);
    f("sessionId", sessionId);
    f("title", title);
    f("draft", draft);
    f("model", model);
  }
};

struct SubagentFinished {
  static constexpr std::string_view type = "subagent.finished";

  std::string callId;
  std::string sessionId;
  TurnEnd reason = TurnEnd::error;
  LogLink link;
  /// In US dollars. Nothing if a price is unknown.
  std::optional<double> cost;

  void fields(auto& f) {
    f("callId", callId);
    f("sessionId", sessionId);
    f("reason", reason);
    link.fields(f);
    f("cost", cost);
  }
};

/// A sub-agent's log has grown by a later call of its parent, such as a merge.
struct SubagentLinked {
  static constexpr std::string_view type = "subagent.linked";

  std::string callId;
  std::string sessionId;
  LogLink link;

  void fields(auto& f) {
    f("callId", callId);
    f("sessionId", sessionId);
    link.fields(f);
  }
};

/// In a sub-agent's own log: the most that it may do. The latest one holds.
struct SessionDelegated {
  static constexpr std::string_view type = "session.delegated";

  /// The sub-agent's own. A fork copies the event, but is another session.
  std::string sessionId;
  std::string parentId;
  config::Mode parentMode = config::Mode::plan;
  bool readOnly = true;

  config::Mode loosestMode() const { return readOnly ? config::Mode::plan : parentMode; }
  bool operator==(const SessionDelegated&) const = default;

  void fields(auto& f) {
    f("sessionId", sessionId);
    f("parentId", parentId);
    f("parentMode", parentMode);
    f("readOnly", readOnly);
  }
};

}  // namespace lockstep::events
