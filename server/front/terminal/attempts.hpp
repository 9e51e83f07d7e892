#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/front/terminal/run.hpp"

namespace lockstep::terminal {

struct AttemptOptions {
  static constexpr size_t mostHere = 16;
  static constexpr size_t mostOnTarget = 100;

  size_t count = 1;
  /// The attempts take these in turn. With none, they use the settings' model.
  std::vector<std::string> models;
  /// A command that judges each draft by its exit code.
  std::optional<std::string> check;
};

/// `lockstep run --attempts N --check COMMAND`: one prompt in several drafts, to merge the best.
/// Returns 0 if one completed and passed the check, 130 if they were cancelled, and otherwise 1.
int runAttempts(const config::Paths& paths, const config::Settings& settings, const Path& root,
                const RunOptions& options, const AttemptOptions& attempts);

}  // namespace lockstep::terminal
