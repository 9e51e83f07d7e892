#include "server/events/approvals.hpp"

#include "base/text.hpp"

namespace lockstep::events {

std::string ApprovalRequested::text() const {
  std::string whole = title;
  // A title may be shortened, and what is approved must be seen whole.
  if (whole.find(command) == std::string::npos) {
    if (whole.starts_with("Run ") && preview.unsaved.empty()) whole = "Run this command";
    whole += "\n$ " + command;
  }
  const std::string said = reason.value_or("") + " ";
  std::vector<std::string> unsaid = permissions.phrases();
  std::erase_if(unsaid, [&](const std::string& phrase) {
    return said.find(phrase + ", ") != std::string::npos ||
           said.find(phrase + ". ") != std::string::npos;
  });
  if (!unsaid.empty()) whole += "\nIt may " + join(unsaid, ", ") + ".";
  if (reason) whole += "\n" + *reason;
  return whole;
}

Resolution resolutionOf(Answer answer) {
  switch (answer) {
    case Answer::allow: return Resolution::allow;
    case Answer::allowSession: return Resolution::allowSession;
    case Answer::allowAlways: return Resolution::allowAlways;
    case Answer::deny: break;
  }
  return Resolution::deny;
}

}  // namespace lockstep::events
