#pragma once

#include <optional>
#include <string>

#include "server/events/questions.hpp"

/// A question, as one of ACP's forms.
namespace lockstep::acp {

/// The params of `elicitation/create`.
Json elicitationOf(const events::QuestionAsked& asked, const std::string& sessionId);
/// What the user picked and wrote, given that request's result. Nothing if they declined.
std::optional<std::string> answerInElicitation(const Json& result);

}  // namespace lockstep::acp
