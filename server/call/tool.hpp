#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "base/async/task.hpp"
#include "base/failure.hpp"
#include "protocol/json_reader.hpp"
#include "server/call/session_context.hpp"
#include "server/policy/intent.hpp"

namespace lockstep::call {

struct ToolSpec {
  std::string name;
  std::string description;
  /// The pipeline checks arguments against it before the tool sees them.
  Json inputSchema;
  /// Its calls change nothing, so may run side by side.
  bool readOnly = false;
};

/// One call on its way through the pipeline. It outlives the call's `Action`.
struct Call {
  SessionContext& session;
  std::string id;
  std::string name;
  Json arguments;
  /// False for `tool/call`.
  bool fromModel = false;
  std::stop_token stop;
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

/// A call that has been checked and has changed nothing yet.
class Action {
 public:
  Action() = default;
  Action(const Action&) = delete;
  Action& operator=(const Action&) = delete;
  virtual ~Action() = default;

  policy::Intent intent;

  /// Runs once policy and the user allow it. Returns the result's members, without `ok`.
  virtual Task<Json> execute(const Consent& consent) = 0;
};

/// Tools report failure by throwing `Failure`, which the pipeline turns into the call's result.
class Tool {
 public:
  Tool() = default;
  Tool(const Tool&) = delete;
  Tool& operator=(const Tool&) = delete;
  virtual ~Tool() = default;

  virtual const ToolSpec& spec() const = 0;
  /// Does every check that needs no approval, so that the user is never asked about a call that is
  /// bound to fail.
  virtual Task<std::unique_ptr<Action>> prepare(const Call& call) = 0;
};

using Toolset = std::vector<std::shared_ptr<Tool>>;

}  // namespace lockstep::call
