#pragma once

#include <optional>
#include <string>

#include "server/api/host.hpp"
#include "server/config/paths.hpp"
#include "server/config/settings.hpp"

namespace lockstep::terminal {

struct RunOptions {
  api::Prompt prompt;
  bool json = false;
  std::optional<config::Mode> mode;
  std::optional<std::string> model;
  std::optional<config::Effort> effort;
  std::optional<std::string> resume;
  /// Whether `--allow` was given. It is in the settings, which reach no other window.
  bool allows = false;
  /// Whether the session is a draft, be it new or resumed.
  bool draft = false;
  /// Where a new draft is to run.
  std::optional<std::string> target;
};

/// Opens the session to resume, or makes one, with this model. Returns its id.
Task<std::string> openForRun(api::Host& host, const RunOptions& options,
                             std::optional<std::string> model);

/// Discards a draft that this run has made for a target, if its one turn ended before any work
/// began there. Returns whether it did. Its log stays.
Task<bool> discardIfUnused(api::Host& host, const RunOptions& options, std::string sessionId);

/// `lockstep run`: one turn. Returns 0 if it completed, 130 if it was cancelled, and otherwise 1.
int runPrompt(const config::Paths& paths, const config::Settings& settings, const Path& root,
              const RunOptions& options);

}  // namespace lockstep::terminal
