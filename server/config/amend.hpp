#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/json.hpp"
#include "server/config/paths.hpp"

namespace lockstep::config {

/// Whether the text of a settings file, without its BOM, has only space and comments.
bool holdsNoSettings(std::string_view text);

struct Amendment {
  /// The names that lead to the member, outermost first.
  std::vector<std::string> place;
  Json value;
};

/// The text of a settings file with one member set. Every other byte stays, comments included.
/// Throws `invalidArguments` if the text is not a JSON object.
std::string amended(std::string_view text, const Amendment& amendment);

/// Changes the user's `config.json`, through any symlink and keeping its mode. If it throws, the
/// file is as it was.
void amendUserSettings(const Paths& paths, std::span<const Amendment> amendments);

}  // namespace lockstep::config
