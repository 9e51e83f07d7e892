#pragma once

#include <memory>

#include "base/failure.hpp"
#include "server/events/codec.hpp"

namespace lockstep::events {

/// Why a call or a turn failed, or a file could not be attached.
struct Error {
  /// A `Fault`, as `faultName` spells it.
  std::string code;
  std::string message;
  /// Further members, which differ from tool to tool.
  Json details;

  static Error of(const std::exception& error);

  void fields(auto& f) {
    f("code", code);
    f("message", message);
    f.rest(details);
  }
};

/// A failure whose result says more: the members of `details` join `code` and `message`.
class DetailedFailure : public Failure {
 public:
  DetailedFailure(Fault fault, const std::string& message, Json details)
      : Failure(fault, message), details_(std::make_shared<const Json>(std::move(details))) {}

  const Json& details() const { return *details_; }

 private:
  // Shared, so that copying the exception cannot throw.
  std::shared_ptr<const Json> details_;
};

/// The result of a call that failed: `{ok: false, error}`.
Json failedResult(const std::exception& error);

}  // namespace lockstep::events
