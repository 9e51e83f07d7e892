#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/files.hpp"
#include "protocol/json.hpp"

namespace lockstep::config {

/// What a server that runs on another machine than the user's is given by theirs (`far::Home`). It
/// is kept in a folder that a variable names, so that the Locksteps which it starts have it too.
struct Lent {
  static constexpr const char* variable = "LOCKSTEP_FAR";
  static constexpr std::string_view fileName = "lent.json";
  /// Takes model requests, as the key proxy's socket does.
  static constexpr std::string_view socketName = "models";
  static constexpr std::string_view origin = "the settings on your own machine";

  /// A layer of settings.
  Json settings;
  /// A team policy. Null only if this could not be read.
  Json policy;
  /// Whether the settings at home have an error, or this could not be read.
  bool broken = false;
  /// The user's `AGENTS.md`.
  std::optional<std::string> instructions;

  /// Both give nothing in a server that runs on the user's own machine.
  static std::optional<Path> folder();
  static std::optional<Lent> read();
};

/// A policy that allows only what both do. Throws `denied` if they have no sandbox in common.
Json stricterPolicy(Json one, const Json& other);

}  // namespace lockstep::config
