#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "server/config/settings.hpp"
#include "workspace/text/position.hpp"

namespace lockstep::drafts {
class Layer;
}

namespace lockstep::session {

/// What a draft's own process holds. Empty in every other.
struct HeldDraft {
  std::string sessionId;
  drafts::Layer* layer = nullptr;
  /// The starter's sandbox has, as in `sandbox::Probe`.
  bool passedTrial = false;
};

/// What `session/new` and `session/configure` set.
struct Options {
  struct Subagent {
    std::string sessionId;
    std::string parentId;
  };

  std::optional<config::Mode> mode;
  std::optional<std::string> model;
  std::optional<std::string> title;
  std::optional<config::Effort> effort;
  /// These two count only for a new session. A target implies a draft.
  bool draft = false;
  std::optional<std::string> target;
  /// Set by `delegate` alone.
  std::optional<Subagent> subagent;
};

struct Prompt {
  struct Attachment {
    std::string uri;
    /// Nothing if the URI names no file.
    std::optional<Path> path;
    std::optional<workspace::Range> range;
    /// What the client calls content that it gives itself, in one of the next two.
    std::string name;
    std::optional<std::string> text;
    /// In base64.
    std::optional<std::string> image;
    /// It comes from an `@`, so the client does not show it, nor that it failed.
    bool mentioned = false;
  };

  std::string text;
  std::vector<Attachment> context;
  /// Whether to attach what the `@` mentions in the text name.
  bool mentions = false;
};

}  // namespace lockstep::session
