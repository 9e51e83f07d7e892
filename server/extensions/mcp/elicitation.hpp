#pragma once

#include "server/call/tool.hpp"

namespace lockstep::extensions {

/// Answers `elicitation/create` by asking the call's user, one question for each field. `source`
/// names the server to them. Throws `Cancelled` if stopped.
Task<Json> askForForm(const call::Call& call, std::string source, Json params,
                      std::stop_token stop);

/// The answer that tells a server that the user made no choice.
Json unansweredForm();

/// Reads what the user typed as a value of the field that `schema` describes. Throws
/// `invalidArguments`, in words for them.
Json valueOfAnswer(const Json& schema, std::string_view answer);

}  // namespace lockstep::extensions
