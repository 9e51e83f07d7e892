#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/failure.hpp"
#include "base/files.hpp"

namespace lockstep::testing {

/// A temporary folder that is removed with all that it holds.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  const Path& path() const { return path_; }
  Path operator/(const Path& name) const { return path_ / name; }

  /// Writes in place, making folders as needed.
  Path write(const Path& name, std::string_view bytes) const;
  std::string read(const Path& name) const;

 private:
  Path path_;
};

/// A folder of third-party test data, below `$LOCKSTEP_TEST_DATA`. If it is absent, this prints a
/// line that names `test` as skipped.
std::optional<Path> testData(const Path& folder, std::string_view test);

/// "code: message" of the `Failure` that the action throws, or "no failure".
template <typename Action>
std::string failureOf(const Action& action) {
  try {
    action();
  } catch (const Failure& failure) {
    return std::string(faultName(failure.fault())) + ": " + failure.what();
  }
  return "no failure";
}

}  // namespace lockstep::testing
