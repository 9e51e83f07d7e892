#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/files.hpp"

/// The keys that `lockstep login` keeps, in one owner-only file of the state folder.
namespace lockstep::secrets {

Path loginsFile(const Path& state);

/// By provider. Throws if the file is damaged or from a newer version.
std::map<std::string, std::string> readLogins(const Path& state);

/// Stores the key, or with none removes it. Returns whether there was one before.
bool changeLogin(const Path& state, const std::string& provider,
                 const std::optional<std::string>& key);

/// Whether the text can be a key: one word of printable ASCII, short enough for a header.
bool isWellFormedKey(std::string_view key);

}  // namespace lockstep::secrets
