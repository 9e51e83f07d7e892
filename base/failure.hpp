#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>
#include <string_view>

namespace lockstep {

/// Why an operation failed. These are the error codes of tool results.
enum class Fault {
  stale,
  conflict,
  unsavedChanges,
  noMatch,
  ambiguous,
  notFound,
  exists,
  outsideWorkspace,
  sensitivePath,
  denied,
  sandboxUnavailable,
  editUnconfirmed,
  invalidArguments,
  unknownTool,
  tooLarge,
  unsupported,
  cancelled,
  interrupted,
  ioError,
};

/// The fault as it is spelled on the wire, such as "no_match".
std::string_view faultName(Fault fault);
/// The reverse. An unknown name gives `ioError`.
Fault faultNamed(std::string_view name);

/// An expected failure. Its message names the cause and the fix, for a person or a model to read.
class Failure : public std::runtime_error {
 public:
  Failure(Fault fault, const std::string& message) : std::runtime_error(message), fault_(fault) {}

  Fault fault() const { return fault_; }

 private:
  Fault fault_;
};

/// Thrown by every wait whose stop token is triggered.
class Cancelled : public Failure {
 public:
  Cancelled() : Failure(Fault::cancelled, "Cancelled before it finished.") {}
};

/// Throws "`action`: the system's reason", as `notFound`, `exists` or `ioError`.
[[noreturn]] void throwSystemError(std::string_view action, int error = errno);

}  // namespace lockstep
