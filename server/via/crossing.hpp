#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "protocol/json.hpp"
#include "server/via/root_map.hpp"

/// What may cross between the editor and the far side, which is not trusted, and how it changes.
/// Only members that the protocol defines as URIs are mapped: never text, a tool's arguments or
/// result, or a logged event. What has a URI outside the workspace is left out of its list, and
/// anywhere else it throws `outsideWorkspace`.
namespace lockstep::via {

/// The editor's request. Returns how many items were left out.
size_t requestToFar(const RootMap& map, std::string_view method, Json& params);
/// The far side's answer to it.
void resultToEditor(const RootMap& map, std::string_view method, Json& result);

/// The far side's request, with only the members that are known. Throws `denied` for what an editor
/// is never asked.
Json requestToEditor(const RootMap& map, std::string_view method, const Json& params);
/// The editor's answer to it.
void resultToFar(const RootMap& map, std::string_view method, Json& result);

/// Whether the editor is to get the far side's notification, which this may change.
bool admitNotification(std::string_view method, Json& params);

/// Of the editor's `initialize`: no options, since those are lent as settings.
Json initializeParamsForFar(const RootMap& map, const Json& params);

}  // namespace lockstep::via
