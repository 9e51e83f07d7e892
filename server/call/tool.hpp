#pragma once

#include <limits>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "base/async/task.hpp"
#include "base/failure.hpp"
#include "protocol/json_reader.hpp"
#include "server/call/result_text.hpp"
#include "server/call/session_context.hpp"
#include "server/events/calls.hpp"
#include "server/policy/intent.hpp"

namespace lockstep::view {
class View;
}

namespace lockstep::call {

struct ToolSpec {
  std::string name;
  std::string description;
  /// The pipeline checks arguments against it before the tool sees them.
  Json inputSchema;
  /// Its calls change nothing, so may run side by side.
  bool readOnly = false;
  /// The MCP server or extension that adds it. Empty for a built-in tool.
  std::string program;
};

/// One call on its way through the pipeline. It outlives the call's `Action`.
struct Call {
  SessionContext& session;
  /// The files that the call works on.
  view::View& view;
  std::string id;
  std::string name;
  Json arguments;
  /// False for `tool/call`.
  bool fromModel = false;
  std::stop_token stop;
  /// How much text the model's window has room for in the result. `tool/call` has no such limit.
  size_t resultBytes = std::numeric_limits<size_t>::max();
};

using events::DetailedFailure;

/// What a call that succeeded gives back.
struct Result {
  Result(Json members, events::Content parts = {})
      : fields(std::move(members)), content(std::move(parts)) {}

  /// For the log and for programs. The pipeline adds `ok`.
  Json fields;
  /// For the model, in place of the text that `Tool::present` makes of the fields.
  events::Content content;
};

/// A call that has been checked and has changed nothing yet.
class Action {
 public:
  Action() = default;
  Action(const Action&) = delete;
  Action& operator=(const Action&) = delete;
  virtual ~Action() = default;

  policy::Intent intent;

  /// Runs once policy and the user allow it.
  virtual Task<Result> execute(const Consent& consent) = 0;
};

/// For a tool that has no words of its own.
inline events::CallWording describeAsJson(const std::string& name, const Json& arguments) {
  return {.title = name + " " + arguments.dump(), .paths = {arguments["path"].text()}};
}

/// One tool serves every session and view, so it takes both from the `Call`. It reports failure by
/// throwing `Failure`, which the pipeline turns into the call's result.
class Tool {
 public:
  Tool() = default;
  Tool(const Tool&) = delete;
  Tool& operator=(const Tool&) = delete;
  virtual ~Tool() = default;

  virtual const ToolSpec& spec() const = 0;
  /// What this "provider/model" is offered. It may be less than `spec`, which is still accepted.
  virtual const ToolSpec& specFor(std::string_view /*model*/) const { return spec(); }
  /// The arguments have not been checked yet, and this may run on the pool. The title may have any
  /// length: it is redacted before it is shortened.
  virtual events::CallWording describe(const Json& arguments) const {
    return describeAsJson(spec().name, arguments);
  }
  /// A model is not offered a tool that is bound to fail here. A call to it still says why.
  virtual Task<bool> canWork(const SessionContext& /*session*/, view::View& /*view*/) const {
    co_return true;
  }
  /// Does every check that needs no approval, so that the user is never asked about a call that is
  /// bound to fail.
  virtual Task<std::unique_ptr<Action>> prepare(const Call& call) = 0;
  /// Words a result or a failure for the model, once it has been redacted and filtered. The
  /// arguments may be invalid, and this may run on the pool.
  virtual void present(const Json& /*arguments*/, ResultText& /*text*/) const {}
  /// A few words for the user on a result that is `ok`, such as "3 matches". It has been redacted
  /// and filtered, so any member may be missing. This may run on the pool.
  virtual std::string summarise(const Json& /*result*/) const { return "done"; }
  /// Whether another program runs it. That gets all the arguments, and shapes the result.
  virtual bool isForeign() const { return false; }
};

using Toolset = std::vector<std::shared_ptr<Tool>>;

}  // namespace lockstep::call
