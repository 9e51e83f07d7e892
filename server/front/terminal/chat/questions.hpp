#pragma once

#include "server/events/approvals.hpp"
#include "server/events/questions.hpp"
#include "server/front/terminal/chat/display.hpp"

namespace lockstep::terminal {

/// Nothing if the user would rather stop the turn.
Task<std::optional<events::Consent>> askApproval(Display& display,
                                                 const events::ApprovalRequested& question,
                                                 std::stop_token stop);

/// Nothing if the user skips it.
Task<std::optional<std::string>> askQuestion(Display& display, const events::QuestionAsked& asked,
                                             std::stop_token stop);

}  // namespace lockstep::terminal
