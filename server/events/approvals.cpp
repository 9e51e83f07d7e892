#include "server/events/approvals.hpp"

namespace lockstep::events {

std::string ApprovalRequested::text() const {
  std::string whole = title;
  // A title may be shortened, and what is approved must be seen whole.
  if (whole.find(command) == std::string::npos) whole += "\n$ " + command;
  if (!permissions.empty()) whole += "\nPermissions: " + permissions.toJson().dump();
  if (reason) whole += "\n" + *reason;
  return whole;
}

}  // namespace lockstep::events
