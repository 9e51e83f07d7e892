#pragma once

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

/// A folder of third-party test data, below `$LOCKSTEP_TEST_DATA`. Fails the test if it is absent.
Path testData(const Path& folder);

/// A doctest decorator, as in `TEST_CASE("name" * NeedsData{"streams"})`. Without that folder the
/// test is named as skipped, except in CI, where it runs and so fails in `testData`.
struct NeedsData {
  const char* folder;

  void fill(auto& test) const { test.m_skip = skips(test.m_name); }
  bool skips(std::string_view test) const;
};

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
