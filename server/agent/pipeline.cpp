#include "server/agent/pipeline.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "protocol/schema.hpp"
#include "server/agent/model_view.hpp"
#include "server/agent/offer.hpp"
#include "server/agent/wording.hpp"
#include "server/call/hooks.hpp"
#include "server/events/unattended.hpp"
#include "server/policy/decide.hpp"
#include "server/review/test_verdict.hpp"
#include "server/secrets/redactor.hpp"
#include "server/view/view.hpp"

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

Task<call::Tool*> requireTool(const Session& session, const call::Toolset& toolset,
                              const call::Call& call) {
  for (const auto& tool : toolset) {
    if (tool->spec().name == call.name) co_return tool.get();
  }
  call::Toolset usable = toolset;
  if (call.fromModel) usable = co_await toolsToOffer(session, toolset);
  std::vector<std::string> names;
  names.reserve(usable.size());
  for (const auto& tool : usable) names.push_back(tool->spec().name);
  throw Failure(Fault::unknownTool, fmt::format("There is no tool \"{}\". Use one of: {}.",
                                                firstLine(call.name, 80), join(names, ", ")));
}

/// The preview, which may be large, is moved out of the intent.
call::Question questionFor(const call::Call& call, policy::Intent& intent,
                           const policy::Verdict& verdict) {
  call::Question question{.callId = call.id,
                          .title = intent.title,
                          .preview = std::move(intent.preview),
                          .reason = verdict.reason,
                          .command = intent.command,
                          .permissions = intent.permissions};
  if (!intent.reason.empty()) {
    question.reason = fmt::format("{} The agent's reason: {}", verdict.reason, intent.reason);
  }
  // What is approved must be seen whole, and `command` is what every client shows whole.
  if (intent.effect == policy::Effect::external) {
    const std::string arguments = call.arguments.dump();
    if (!intent.title.ends_with(arguments)) question.command = call.name + " " + arguments;
  }

  if (verdict.grants.empty()) return question;
  const auto offerBeforeDeny = [&](Answer answer, const std::string& label) {
    question.choices.insert(question.choices.end() - 1,
                            {answer, label + join(verdict.grants, ", ")});
  };
  offerBeforeDeny(Answer::allowSession, "Allow for this session: ");
  if (verdict.lasting) offerBeforeDeny(Answer::allowAlways, "Always allow in this workspace: ");
  return question;
}

Task<policy::Verdict> policyVerdict(Session& session, const call::Call& call,
                                    const policy::Intent& intent) {
  const policy::Grants* grants = co_await session.grants();
  const auto decideIn = [&](config::Mode mode) {
    return policy::decide(call.name, intent, mode, session.settings(), *grants);
  };
  policy::Verdict own = decideIn(session.mode());
  if (!session.delegation()) co_return own;
  // Plan mode alone would run a command that the parent's ask mode asks about.
  policy::Verdict parents = decideIn(session.delegation()->parentMode);
  co_return parents.decision >= own.decision ? parents : own;
}

/// Throws `denied` unless hooks, policy and the user all let the call run.
Task<call::Consent> authorise(Session& session, const call::Call& call, policy::Intent& intent) {
  const std::optional<policy::Verdict> hooked = co_await session.hooks().beforeCall(call, intent);
  policy::Verdict verdict = co_await policyVerdict(session, call, intent);
  if (hooked && hooked->decision != Decision::allow && hooked->decision >= verdict.decision) {
    // A hook's question must not hide policy's own, such as that a path is protected.
    const bool both = hooked->decision == verdict.decision;
    verdict = {hooked->decision, both ? verdict.reason + " " + hooked->reason : hooked->reason};
  }
  session.record(events::PolicyDecided{call.id, verdict.decision, verdict.reason});
  if (verdict.decision == Decision::deny) throw Failure(Fault::denied, "Denied. " + verdict.reason);
  if (verdict.decision == Decision::allow) co_return call::Consent();

  const size_t hunks = intent.preview.hunks ? intent.preview.hunks->size() : 0;
  call::Consent consent = co_await session.ask(questionFor(call, intent, verdict), call.stop);
  if (!consent.allowed() && consent.reason == events::nobodyToAsk) {
    throw Failure(Fault::denied,
                  "This needs approval, and the run is unattended, so nobody can give it. Do not "
                  "try it another way: go on without it, and say what was left undone.");
  }
  if (!consent.allowed()) {
    throw Failure(Fault::denied,
                  fmt::format("The user denied this{}. Do not try it another way: go on without "
                              "it, or ask what they would like.",
                              consent.reason.empty() ? "" : ", saying \"" + consent.reason + '"'));
  }
  // With hunks that were declined, the result carries the reason.
  if (call.fromModel && !trim(consent.reason).empty() &&
      (!consent.hunks || consent.hunks->size() >= hunks)) {
    session.record(events::ContextAdded{
        .text = fmt::format("[The user allowed \"{}\", saying \"{}\".]",
                            firstLine(session.redactor().redacted(intent.title), 200),
                            consent.reason)});
  }
  co_await session.remember(verdict.grants, consent.answer);
  // The mode may have become plan while the question was open.
  const policy::Verdict now = co_await policyVerdict(session, call, intent);
  if (now.decision == Decision::deny) throw Failure(Fault::denied, "Denied. " + now.reason);
  co_return consent;
}

Task<CallOutcome> attempt(Session& session, const call::Toolset& toolset, call::Call& call) {
  async::throwIfCancelled(call.stop);
  call::Tool* const found = co_await requireTool(session, toolset, call);
  call::Tool& tool = *found;
  validateArguments(tool.spec(), call);
  co_await call.view.catchUp(call.session, call.stop);
  const std::unique_ptr<call::Action> action = co_await tool.prepare(call);
  const call::Consent consent = co_await authorise(session, call, action->intent);
  // The log must show the intent even if the power fails while the tool acts.
  if (action->intent.effect != policy::Effect::read) co_await session.sync();
  async::throwIfCancelled(call.stop);

  call::Result result = co_await action->execute(consent);
  CallOutcome outcome{Json{{"ok", true}}, std::move(result.content), action->intent.paths};
  for (auto& [key, value] : result.fields.editMembers()) outcome.result.set(key, std::move(value));
  co_return outcome;
}

/// Builds the event on the pool if it is large, with a copy of the keys, which belong to the loop.
template <typename Build>
Task<> recordBuilt(Session& session, bool large, Session::Room room, Build build) {
  const secrets::Redactor redactor = session.redactor();
  events::Payload event =
      co_await async::offloadIf(large, [&] { return events::Payload(build(redactor)); });
  co_await session.recordLarge(std::move(event), room);
}

/// Redacts the result, and lets extensions change it.
Task<> filter(Session& session, const call::Call& call, CallOutcome& outcome) {
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): another thread uses it.
  const secrets::Redactor redactor = session.redactor();
  co_await async::offloadIf(events::isLarge(outcome.result),
                            [&] { redactor.redact(outcome.result); });
  // A filter sees only the result, so the model must be shown nothing else.
  if (session.hooks().filtersResults()) outcome.content.clear();
  try {
    outcome.result = co_await session.hooks().afterCall(call, std::move(outcome.result));
  } catch (const std::exception& error) {
    outcome.result = events::failedResult(error);
    outcome.content.clear();
  }
}

/// Whether a command that exited with 0, as `pytest | tail` does, has logged failed tests.
Task<bool> hidesFailedTests(Session& session, const call::Call& call, const Json& result,
                            int64_t afterSeq) {
  if (result["outcome"] != "exited" || result["exitCode"].integer() != 0) co_return false;
  // A single command's exit code is its own.
  const Json& command = call.arguments["command"];
  if (command.isString() && command.text().find_first_of("|;&\n") == std::string::npos)
    co_return false;
  review::EvidenceResult evidence;
  const std::function<void(const events::Event&)> collect = [&](const events::Event& event) {
    const auto record = event.as<events::CommandRecorded>();
    if (record && record->callId == call.id) evidence.commands.push_back({*record});
  };
  const std::vector<std::string> types = events::typesOf<events::CommandRecorded>();
  try {
    co_await session.replayAfter(afterSeq, types, collect);
    review::judgeTests(evidence, session.view().root(),
                       JsonReader(session.settings().values)["testCommands"].optionalTexts());
  } catch (const Failure&) {
    co_return false;  // The call's result must still be logged.
  }
  co_return evidence.tests.verdict == review::TestVerdict::failed;
}

}  // namespace

Task<CallOutcome> runCall(Session& session, const call::Toolset& toolset, CallRequest request,
                          std::stop_token stop) {
  call::Call call{session,
                  session.view(),
                  request.callId,
                  request.name,
                  std::move(request.arguments),
                  request.fromModel,
                  stop,
                  request.resultBytes};
  const auto requested = [&](const secrets::Redactor& redactor) {
    return events::ToolRequested{call.id, call.name, call.arguments,
                                 wordCall(toolset, call.name, call.arguments, redactor)};
  };
  co_await recordBuilt(session, events::isLarge(call.arguments), Session::Room::ordinary,
                       requested);
  const int64_t requestedAt = session.log().lastSeq();
  CallOutcome outcome;
  try {
    if (request.defect) throw Failure(Fault::invalidArguments, *request.defect);
    outcome = co_await attempt(session, toolset, call);
  } catch (const std::exception& error) {
    outcome.result = events::failedResult(error);
  }
  const call::Tool* tool = findTool(toolset, call.name);
  if (tool != nullptr && !tool->isForeign()) {
    const std::vector<std::string> ignored =
        unknownArguments(tool->spec().inputSchema, call.arguments);
    if (!ignored.empty()) outcome.result.set("ignoredArguments", ignored);
  }
  co_await filter(session, call, outcome);
  const bool testsFailed = co_await hidesFailedTests(session, call, outcome.result, requestedAt);
  const Path folder = session.folder();
  const auto finished = [&](const secrets::Redactor& redactor) {
    if (call.fromModel) {
      // Before any of it is cut, or kept in a file.
      for (events::ContentPart& part : outcome.content) redactor.redact(part.text);
      outcome.content =
          contentForModel(tool, call, outcome.result, std::move(outcome.content), folder);
    }
    events::ResultWording wording = wordResult(tool, outcome.result);
    if (testsFailed) wording = {"tests failed, exit 0", events::CallStatus::failed};
    return events::ToolFinished{call.id, outcome.result, outcome.content, std::move(wording)};
  };
  co_await recordBuilt(session, events::isLarge(outcome.result), Session::Room::reserve, finished);
  co_return outcome;
}

}  // namespace lockstep::agent
