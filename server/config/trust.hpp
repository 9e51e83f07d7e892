#pragma once

#include <optional>
#include <string>
#include <vector>

#include "protocol/json.hpp"
#include "server/config/paths.hpp"

namespace lockstep::config {

Path projectSettingsFile(const Path& root);
Path trustFile(const Paths& paths, const Path& root);

/// Whether the user has trusted exactly these bytes as this workspace's settings.
bool isTrusted(const Paths& paths, const Path& root, std::string_view bytes);
bool isMcpFileTrusted(const Paths& paths, const Path& root, std::string_view bytes);
/// The consent is kept in the state folder, where the repository cannot put it.
void trust(const Paths& paths, const Path& root, const std::optional<std::string>& settings,
           const std::optional<std::string>& mcpFile = std::nullopt);
void distrust(const Paths& paths, const Path& root);

/// The part of an untrusted project's settings that makes `current` no looser. The keys that it
/// leaves out, in whole or in part, are added to `ignored`.
Json tighteningPart(const Json& project, const Json& current, std::vector<std::string>& ignored);

}  // namespace lockstep::config
