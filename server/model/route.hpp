#pragma once

#include <array>
#include <string>
#include <string_view>

#include "server/model/provider.hpp"

namespace lockstep::model {

/// All that can be asked of a provider. Those after `list` ask a local server how it runs a model.
enum class Route {
  complete,
  list,
  llamaProperties,
  ollamaRunning,
  ollamaDetails,
  ollamaLoad,
  studioList
};

/// Where `lockstep proxy` takes each route, in the order of the enum.
inline constexpr std::array<std::string_view, 7> proxyPaths = {
    "/provider",      "/provider",      "/provider/props", "/provider/ps",
    "/provider/show", "/provider/load", "/provider/studio"};

/// People paste the whole URL of a request as the base URL. This takes the route off it, and lets
/// that route choose the API unless the settings have.
void removePastedRoute(Provider& provider);

std::string urlFor(const Provider& provider, Route route, const std::string& model);

/// With every byte that could change a URL's structure written as %XX.
std::string urlSegment(std::string_view text);

}  // namespace lockstep::model
