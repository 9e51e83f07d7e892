#pragma once

#include "server/events/event.hpp"

namespace lockstep::events {

struct OfferedTool {
  std::string name;
  std::string description;
  Json inputSchema;

  void fields(auto& f) {
    f("name", name);
    f("description", description);
    f("inputSchema", inputSchema);
  }
};

/// One part of a system prompt that may change later, such as the mode or an instruction file.
struct TopicState {
  std::string topic;
  std::string digest;

  void fields(auto& f) {
    f("topic", topic);
    f("digest", digest);
  }
};

/// What every request begins with from here on.
struct ContextStarted {
  static constexpr std::string_view type = "context.started";

  std::string system;
  std::vector<TopicState> topics;
  std::vector<OfferedTool> tools;
  /// Of the tools as they are sent, in any order. The log's copy may be redacted.
  std::string toolsDigest;

  void fields(auto& f) {
    f("system", system);
    f("topics", topics);
    f("tools", tools);
    f("toolsDigest", toolsDigest);
  }
};

/// A topic has changed, and the model is told in a message of its own.
struct ContextUpdated {
  static constexpr std::string_view type = "context.updated";

  TopicState state;
  std::string text;

  void fields(auto& f) {
    state.fields(f);
    f("text", text);
  }
};

}  // namespace lockstep::events
