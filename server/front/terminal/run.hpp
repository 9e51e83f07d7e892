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
};

/// `lockstep run`: one turn. Returns 0 if it completed, 130 if it was cancelled, and otherwise 1.
int runPrompt(const config::Paths& paths, const config::Settings& settings, const Path& root,
              const RunOptions& options);

}  // namespace lockstep::terminal
