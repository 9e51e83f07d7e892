#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/failure.hpp"
#include "protocol/json.hpp"

namespace lockstep::agent {

/// Ends a turn with the reason `limit`.
class LimitReached : public Failure {
 public:
  explicit LimitReached(const std::string& message) : Failure(Fault::tooLarge, message) {}
};

/// Notices a model that goes round in circles: the same steps, with the same results.
class RepeatGuard {
 public:
  static constexpr size_t warnAt = 3;
  static constexpr size_t stopAt = 6;

  void addCall(const std::string& name, const Json& arguments, const Json& result);
  /// If this step completes a cycle of up to three, how often that has been seen in a row; else 1.
  size_t endStep();

 private:
  std::string step_;
  bool waiting_ = false;
  std::vector<std::string> steps_;
};

/// Gives a model whose reply could not be used a few more tries.
class FlawGuard {
 public:
  static constexpr int mostInARow = 4;

  /// Takes what was wrong with each reply, if anything. Throws `ioError` once the tries are used
  /// up.
  void addReply(const std::optional<std::string>& flaw);

 private:
  int inARow_ = 0;
};

}  // namespace lockstep::agent
