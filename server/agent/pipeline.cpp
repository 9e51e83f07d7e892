#include "server/agent/pipeline.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "protocol/schema.hpp"
#include "server/call/hooks.hpp"
#include "server/policy/decide.hpp"
#include "server/secrets/redactor.hpp"

namespace lockstep::agent {
namespace {

using call::Answer;
using config::Decision;

/// Models write null for an argument that they mean to leave out.
void dropNullOptions(const Json& schema, Json& value) {
  if (value.isArray()) {
    for (Json& item : value.editItems()) dropNullOptions(schema["items"], item);
  }
  if (!value.isObject()) return;
  const Json& properties = schema["properties"];
  const Json::Array& required = schema["required"].items();
  std::erase_if(value.editMembers(), [&](const Json::Member& member) {
    return member.value.isNull() &&
           std::find(required.begin(), required.end(), Json(member.key)) == required.end() &&
           !protocol::checkSchema(properties[member.key], member.value).empty();
  });
  for (auto& [key, member] : value.editMembers()) dropNullOptions(properties[key], member);
}

void validateArguments(const call::ToolSpec& spec, call::Call& call) {
  constexpr size_t faultsShown = 5;
  if (!call.arguments.isObject()) {
    throw Failure(Fault::invalidArguments,
                  fmt::format("The arguments of {} must be a JSON object, but they are {}.",
                              spec.name, call.arguments.typeName()));
  }
  dropNullOptions(spec.inputSchema, call.arguments);
  std::vector<std::string> faults;
  for (protocol::SchemaIssue& issue : protocol::checkSchema(spec.inputSchema, call.arguments)) {
    // A program may be newer than this server. A model has made a slip, and should hear of it.
    if (issue.unknownMember && !call.fromModel) continue;
    if (faults.size() < faultsShown) faults.push_back(std::move(issue.message));
  }
  if (faults.empty()) return;
  throw Failure(Fault::invalidArguments, fmt::format("{} Correct the arguments and call {} again.",
                                                     join(faults, " "), spec.name));
}

call::Tool& requireTool(const call::Toolset& toolset, const std::string& name) {
  std::vector<std::string> names;
  for (const auto& tool : toolset) {
    if (tool->spec().name == name) return *tool;
    names.push_back(tool->spec().name);
  }
  throw Failure(Fault::unknownTool, fmt::format("There is no tool \"{}\". Use one of: {}.",
                                                firstLine(name, 80), join(names, ", ")));
}

call::Question questionFor(const call::Call& call, const policy::Intent& intent,
                           const policy::Verdict& verdict) {
  call::Question question{.callId = call.id, .title = intent.title, .details = intent.preview};
  question.details.set("reason", verdict.reason);
  if (!intent.command.empty()) question.details.set("command", intent.command);
  // What is approved must be seen whole, and `command` is what every client shows whole.
  if (intent.effect == policy::Effect::external) {
    const std::string arguments = call.arguments.dump();
    if (!intent.title.ends_with(arguments))
      question.details.set("command", call.name + " " + arguments);
  }
  if (!intent.permissions.empty()) question.details.set("permissions", intent.permissions.toJson());

  if (verdict.grants.empty()) return question;
  const auto offerBeforeDeny = [&](Answer answer, const std::string& label) {
    question.choices.insert(question.choices.end() - 1,
                            {answer, label + join(verdict.grants, ", ")});
  };
  offerBeforeDeny(Answer::allowSession, "Allow for this session: ");
  if (verdict.lasting) offerBeforeDeny(Answer::allowAlways, "Always allow in this workspace: ");
  return question;
}

Task<policy::Verdict> policyVerdict(session::Recorder& session, const call::Call& call,
                                    const policy::Intent& intent) {
  const policy::Grants* grants = co_await session.grants();
  co_return policy::decide(call.name, intent, session.mode(), session.project().settings(),
                           *grants);
}

/// Throws `denied` unless hooks, policy and the user all let the call run.
Task<call::Consent> authorise(session::Recorder& session, const call::Call& call,
                              const policy::Intent& intent) {
  const std::optional<policy::Verdict> hooked =
      co_await session.project().hooks().beforeCall(call, intent);
  policy::Verdict verdict = co_await policyVerdict(session, call, intent);
  if (hooked && hooked->decision != Decision::allow && hooked->decision >= verdict.decision) {
    // A hook's question must not hide policy's own, such as that a path is protected.
    const bool both = hooked->decision == verdict.decision;
    verdict = {hooked->decision, both ? verdict.reason + " " + hooked->reason : hooked->reason};
  }
  session.record("policy.decided", {{"callId", call.id},
                                    {"decision", config::decisionName(verdict.decision)},
                                    {"reason", verdict.reason}});
  if (verdict.decision == Decision::deny) throw Failure(Fault::denied, "Denied. " + verdict.reason);
  if (verdict.decision == Decision::allow) co_return call::Consent();

  call::Consent consent = co_await session.ask(questionFor(call, intent, verdict), call.stop);
  if (!consent.allowed()) {
    throw Failure(Fault::denied,
                  fmt::format("The user denied this{}. Do not try it another way: go on without "
                              "it, or ask what they would like.",
                              consent.reason.empty() ? "" : ", saying \"" + consent.reason + '"'));
  }
  co_await session.remember(verdict.grants, consent.answer);
  // The mode may have become plan while the question was open.
  const policy::Verdict now = co_await policyVerdict(session, call, intent);
  if (now.decision == Decision::deny) throw Failure(Fault::denied, "Denied. " + now.reason);
  co_return consent;
}

Task<CallOutcome> attempt(session::Recorder& session, const call::Toolset& toolset,
                          call::Call& call) {
  async::throwIfCancelled(call.stop);
  call::Tool& tool = requireTool(toolset, call.name);
  validateArguments(tool.spec(), call);
  const std::unique_ptr<call::Action> action = co_await tool.prepare(call);
  const call::Consent consent = co_await authorise(session, call, action->intent);
  // The log must show the intent even if the power fails while the tool acts.
  if (action->intent.effect != policy::Effect::read) co_await session.sync();
  async::throwIfCancelled(call.stop);

  Json members = co_await action->execute(consent);
  CallOutcome outcome{Json{{"ok", true}}, action->intent.paths};
  for (auto& [key, value] : members.editMembers()) outcome.result.set(key, std::move(value));
  co_return outcome;
}

Json resultOfException(const std::exception& error) {
  if (const auto* failure = dynamic_cast<const Failure*>(&error)) return failedResult(*failure);
  return failedResult(Failure(Fault::ioError, error.what()));
}

}  // namespace

Json errorOf(const Failure& failure) {
  Json error{{"code", faultName(failure.fault())}, {"message", failure.what()}};
  if (const auto* detailed = dynamic_cast<const call::DetailedFailure*>(&failure)) {
    for (const auto& [key, value] : detailed->details().members()) error.set(key, value);
  }
  return error;
}

Json failedResult(const Failure& failure) { return {{"ok", false}, {"error", errorOf(failure)}}; }

const call::Tool* findTool(const call::Toolset& toolset, std::string_view name) {
  for (const auto& tool : toolset) {
    if (tool->spec().name == name) return tool.get();
  }
  return nullptr;
}

Task<CallOutcome> runCall(session::Recorder& session, const call::Toolset& toolset,
                          CallRequest request, std::stop_token stop) {
  session.record(
      "tool.requested",
      {{"callId", request.callId}, {"name", request.name}, {"arguments", request.arguments}});
  call::Call call{
      session, request.callId, request.name, std::move(request.arguments), request.fromModel, stop};
  CallOutcome outcome;
  try {
    if (request.defect) throw Failure(Fault::invalidArguments, *request.defect);
    outcome = co_await attempt(session, toolset, call);
  } catch (const std::exception& error) {
    outcome.result = resultOfException(error);
  }
  session.project().redactor().redact(outcome.result);
  try {
    outcome.result = co_await session.project().hooks().afterCall(call, std::move(outcome.result));
  } catch (const std::exception& error) {
    outcome.result = resultOfException(error);
  }
  session.recordClosing("tool.finished", {{"callId", call.id}, {"result", outcome.result}});
  co_return outcome;
}

}  // namespace lockstep::agent
