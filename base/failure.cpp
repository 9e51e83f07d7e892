#include "base/failure.hpp"

#include <system_error>

namespace lockstep {

std::string_view faultName(Fault fault) {
  switch (fault) {
    case Fault::stale: return "stale";
    case Fault::conflict: return "conflict";
    case Fault::unsavedChanges: return "unsaved_changes";
    case Fault::noMatch: return "no_match";
    case Fault::ambiguous: return "ambiguous";
    case Fault::notFound: return "not_found";
    case Fault::exists: return "exists";
    case Fault::outsideWorkspace: return "outside_workspace";
    case Fault::sensitivePath: return "sensitive_path";
    case Fault::denied: return "denied";
    case Fault::sandboxUnavailable: return "sandbox_unavailable";
    case Fault::editUnconfirmed: return "edit_unconfirmed";
    case Fault::invalidArguments: return "invalid_arguments";
    case Fault::unknownTool: return "unknown_tool";
    case Fault::tooLarge: return "too_large";
    case Fault::unsupported: return "unsupported";
    case Fault::cancelled: return "cancelled";
    case Fault::interrupted: return "interrupted";
    case Fault::ioError: break;
  }
  return "io_error";
}

Fault faultNamed(std::string_view name) {
  for (int number = 0; number < static_cast<int>(Fault::ioError); ++number) {
    if (faultName(static_cast<Fault>(number)) == name) return static_cast<Fault>(number);
  }
  return Fault::ioError;
}

void throwSystemError(std::string_view action, int error) {
  Fault fault = Fault::ioError;
  if (error == ENOENT) fault = Fault::notFound;
  if (error == EEXIST) fault = Fault::exists;
  throw Failure(fault, std::string(action) + ": " + std::generic_category().message(error));
}

}  // namespace lockstep
