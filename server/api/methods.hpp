#pragma once

#include "server/api/host.hpp"
#include "server/session/sessions.hpp"

namespace lockstep::api {

/// The protocol's requests, by name. Each decodes its parameters, and encodes its result.
std::map<std::string, Method> methodsOf(session::Sessions& sessions);

/// For the typed calls on a session that another process holds.
Json encodeOptions(const Options& options);
Options decodeOptions(const JsonReader& params);
Json encodePrompt(Prompt prompt);
Prompt decodePrompt(const JsonReader& params);
Json encodeConsent(const events::Consent& consent);

Task<Json> listPromptTemplates(session::Project& project);
Json describeDamage(const journal::Damage& damage);

}  // namespace lockstep::api
