#pragma once

#include <string>
#include <vector>

#include "protocol/json_reader.hpp"
#include "server/api/host.hpp"

/// ACP's `configOptions`: the pickers for a session's mode, model and effort.
namespace lockstep::acp {

/// What the providers list within a moment.
Task<std::vector<std::string>> listModels(api::Host& host, std::stop_token stop);

/// The pickers also have the current model, and those that the settings name.
Json configOptionsOf(const config::Settings& settings, api::Options current,
                     std::vector<std::string> models);

/// The params of `session/set_config_option`.
api::Options decodeConfigOption(const JsonReader& params);

}  // namespace lockstep::acp
