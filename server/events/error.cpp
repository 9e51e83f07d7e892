#include "server/events/error.hpp"

namespace lockstep::events {

Error Error::of(const std::exception& error) {
  const auto* failure = dynamic_cast<const Failure*>(&error);
  const auto* detailed = dynamic_cast<const DetailedFailure*>(&error);
  return {std::string(faultName(failure != nullptr ? failure->fault() : Fault::ioError)),
          error.what(), detailed != nullptr ? detailed->details() : Json()};
}

Json failedResult(const std::exception& error) {
  return {{"ok", false}, {"error", encode(Error::of(error))}};
}

}  // namespace lockstep::events
