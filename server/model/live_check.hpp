#pragma once

#include <stop_token>
#include <vector>

#include "server/model/models.hpp"

namespace lockstep::model {

/// For `lockstep doctor --live`: has the settings' model call a tool and read its result, in two
/// small requests. It ends at the first step that fails, and says which.
Task<std::vector<config::Check>> checkLive(Models& models, std::optional<config::Effort> effort,
                                           std::stop_token stop = {});

}  // namespace lockstep::model
