#pragma once

#include <string_view>

#include "server/config/paths.hpp"
#include "server/config/settings.hpp"

/// The permissions of `lockstep run --allow`, such as `git`, `network=HOST` or `read=PATH`.
namespace lockstep::policy {

/// Adds one to the settings. Throws `invalidArguments` if it is none, and `denied` if the team
/// policy forbids it.
void allowForRun(config::Settings& settings, const config::Paths& paths, const Path& root,
                 std::string_view permission);

}  // namespace lockstep::policy
