#pragma once

#include "server/config/settings.hpp"
#include "server/events/event.hpp"
#include "server/events/sandbox.hpp"

namespace lockstep::events {

/// The first event of every log.
struct SessionStarted {
  static constexpr std::string_view type = "session.started";

  int64_t format = logFormat;
  std::vector<std::string> roots;
  SandboxStatus sandbox;

  void fields(auto& f) {
    f("format", format);
    f("roots", roots);
    f("sandbox", sandbox);
  }
};

/// The latest one holds all of the session's options.
struct SessionConfigured {
  static constexpr std::string_view type = "session.configured";

  config::Mode mode = config::Mode::automatic;
  std::optional<std::string> model;
  std::string title;
  std::optional<config::Effort> effort;

  void fields(auto& f) {
    f("mode", mode);
    f.nullable("model", model);
    f("title", title);
    f("effort", effort);
  }
};

enum class Level { info, warning, error };
inline const Names& namesOf(Level /*type*/) {
  static const Names names = {"info", "warning", "error"};
  return names;
}

/// Something for the user to read. The model is not told.
struct Notice {
  static constexpr std::string_view type = "notice";

  Level level = Level::info;
  std::string message;
  /// The reply starts again, so its deltas so far are void.
  bool retry = false;

  void fields(auto& f) {
    f("level", level);
    f("message", message);
    f.unlessEmpty("retry", retry);
  }
};

}  // namespace lockstep::events
