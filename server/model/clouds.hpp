#pragma once

#include <string>
#include <string_view>

#include "server/model/provider.hpp"

namespace lockstep::model {

/// Gives the `azure`, `bedrock` or `vertex` preset the address and API for this model, where the
/// settings do not. Returns the cloud's own address, which is `baseUrl` only if that is the
/// cloud's. Throws `invalidArguments` if the resource, region or project is missing.
std::string locateInCloud(Provider& provider, std::string_view model);

/// From the settings, the address or the environment. May be empty.
std::string awsRegionOf(const Provider& provider);

}  // namespace lockstep::model
