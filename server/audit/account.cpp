#include "server/audit/account.hpp"

#include <fmt/format.h>

#include <set>
#include <utility>
#include <vector>

#include "base/text.hpp"
#include "server/events/approvals.hpp"
#include "server/events/calls.hpp"
#include "server/events/changes.hpp"
#include "server/events/commands.hpp"
#include "server/events/context.hpp"
#include "server/events/draft.hpp"
#include "server/events/draft_merge.hpp"
#include "server/events/kept.hpp"
#include "server/events/messages.hpp"
#include "server/events/questions.hpp"
#include "server/events/session.hpp"
#include "server/events/subagents.hpp"
#include "server/events/turn.hpp"

namespace lockstep::audit {
namespace {

/// A headline, and any number of lines below it.
struct Passage {
  std::string headline;
  std::string body;

  /// Adds the value, if there is one, as "label: value" or as a block of its own.
  Passage& add(std::string_view label, const Json& value) {
    const bool empty =
        value.isNull() || value == Json("") || value == Json::array() || value == Json::object();
    if (empty) return *this;
    if (!label.empty()) body.append(label).append(": ");
    body += value.isString() ? value.text() : value.dump();
    if (!body.ends_with('\n')) body += '\n';
    return *this;
  }
};

std::string wordsOf(const Json& value) { return value.isString() ? value.text() : value.dump(); }

/// The start and the end of long output. The log has it all.
std::string excerptOf(const std::string& output) {
  constexpr size_t kept = 1000;
  if (output.size() <= 3 * kept) return output;
  return fmt::format("{}\n[about {} bytes left out]\n{}", utf8Prefix(output, kept),
                     output.size() - 2 * kept, utf8Suffix(output, kept));
}

using events::encode;
using events::nameOf;

Passage tellSandbox(std::string headline, const std::string& backend,
                    const events::Guarantees& guarantees) {
  std::vector<std::string> missing;
  const Json all = encode(guarantees);
  for (const Json::Member& guarantee : all.members()) {
    if (!guarantee.value.boolean()) missing.push_back(guarantee.key);
  }
  return Passage{std::move(headline)}
      .add("sandbox", backend)
      .add("not enforced", join(missing, ", "));
}

std::string outcomeOf(const std::string& outcome, int64_t exitCode) {
  return outcome == "exited" ? fmt::format("exit {}", exitCode) : outcome;
}

Passage tellingOf(const events::SessionStarted& started) {
  return tellSandbox("Session started", started.sandbox.backend, started.sandbox.guarantees)
      .add("reason", started.sandbox.reason)
      .add("roots", started.roots);
}

Passage tellingOf(const events::SessionConfigured& options) {
  return Passage{"Mode " + nameOf(options.mode)}
      .add("model", options.model)
      .add("title", options.title);
}

Passage tellingOf(const events::UserMessage& message) {
  return Passage{"User"}.add("", message.text);
}

Passage tellingOf(const events::ModelMessage& message) {
  return Passage{"Model"}.add("", message.text);
}

Passage tellingOf(const events::ModelUsage& usage) {
  const std::string cost = usage.cost ? fmt::format(", ${:.4f}", *usage.cost) : "";
  return {fmt::format("Usage: {} tokens in ({} cached), {} out{}", usage.input, usage.cached,
                      usage.output, cost)};
}

Passage tellingOf(const events::ToolRequested& call) {
  const std::string& title = call.wording.title;
  Passage telling{fmt::format("Call {}: {}", call.callId, title.empty() ? call.name : title)};
  // The model's arguments shape a title, so the tool is named too.
  if (!title.empty()) telling.add("tool", call.name);
  if (!call.arguments.isObject()) return telling.add("arguments", call.arguments);
  for (const auto& [key, value] : call.arguments.members()) {
    // A patch is shown as the diff that it made.
    if (call.name == "apply_patch" && key == "files") {
      for (const Json& file : value.items()) telling.add("file", file["path"]);
    } else if (key == "command") {
      telling.add("", "$ " + wordsOf(value));
    } else if (key != "digests") {
      telling.add(key, excerptOf(wordsOf(value)));
    }
  }
  return telling;
}

Passage tellingOf(const events::PolicyDecided& policy) {
  return {
      fmt::format("Policy for {}: {}. {}", policy.callId, nameOf(policy.decision), policy.reason)};
}

Passage tellingOf(const events::ApprovalRequested& question) {
  return Passage{fmt::format("Asked {}: {}", question.approvalId, question.title)}
      .add("command", question.command)
      .add("permissions", question.permissions.toJson())
      .add("", question.preview.diff);
}

Passage tellingOf(const events::ApprovalResolved& answer) {
  return Passage{fmt::format("Answer to {}: {}", answer.approvalId, nameOf(answer.decision))}
      .add("reason", answer.reason)
      .add("hunks", answer.hunks);
}

Passage tellingOf(const events::QuestionAsked& asked) {
  return Passage{"Asked " + asked.questionId}.add("", asked.text()).add("options", asked.options);
}

Passage tellingOf(const events::QuestionResolved& resolved) {
  return Passage{fmt::format("Answer to {}: {}", resolved.questionId, nameOf(resolved.outcome))}
      .add("", resolved.answer);
}

Passage tellingOf(const events::FilesChanged& changed) {
  std::set<std::string> sources;
  for (const events::LoggedChange& file : changed.files) {
    if (file.from) sources.insert(*file.from);
  }
  Passage telling{fmt::format("Files changed ({})", nameOf(changed.origin))};
  for (const events::LoggedChange& file : changed.files) {
    if (!file.after.exists && sources.contains(file.path)) continue;
    std::string text = file.from ? fmt::format("{} → {}", *file.from, file.path) : file.path;
    if (file.notKept) text += fmt::format(" (not kept: {})", *file.notKept);
    telling.add(file.from ? "moved" : file.verb(), text);
  }
  return telling;
}

Passage tellingOf(const events::FoldersCreated& folders) {
  return Passage{"Folders created"}.add("", folders.paths);
}

Passage tellingOf(const events::FoldersRemoved& folders) {
  std::vector<std::string> paths;
  paths.reserve(folders.modes.size());
  for (const auto& [path, mode] : folders.modes) paths.push_back(path);
  return Passage{"Folders removed"}.add("", paths);
}

Passage tellingOf(const events::ToolFinished& call) {
  const auto result = events::decode<events::CommonResult>(call.result);
  std::string summary = call.wording.summary;
  // A log from the first release has none.
  if (summary.empty() && !result.ok) summary = result.error.code;
  if (summary.empty()) summary = outcomeOf(result.outcome.value_or("ok"), result.exitCode);
  Passage telling{fmt::format("Result of {}: {}", call.callId, summary)};
  if (!summary.ends_with(result.error.message)) telling.add("", result.error.message);
  return telling.add("", excerptOf(result.output));
}

Passage tellingOf(const events::CommandRecorded& command) {
  return tellSandbox("Evidence for " + command.callId, command.sandbox.backend,
                     command.sandbox.guarantees)
      .add("permissions", command.sandbox.permissions.toJson())
      .add("unsaved buffers seen", command.unsaved);
}

Passage tellingOf(const events::CommandFinished& command) {
  return {fmt::format("Background command {}: {}", command.handle.value_or(""),
                      outcomeOf(command.outcome, command.exitCode.value_or(0)))};
}

Passage tellingOf(const events::NetworkDecided& network) {
  return {fmt::format("Network for {}: {}:{} {}", network.callId, network.host, network.port,
                      network.allowed ? "allowed" : "refused")};
}

Passage tellingOf(const events::ReviewUndone& undone) {
  return Passage{"The user asked to " + nameOf(undone.action)}
      .add("turn", undone.turnId)
      .add("files", undone.files)
      .add("conflicts", encode(undone.reasons));
}

Passage tellingOf(const events::Notice& notice) {
  return Passage{fmt::format("Notice ({})", nameOf(notice.level))}.add("", notice.message);
}

Passage tellingOf(const events::ContextCompacted& compacted) {
  return Passage{"Context compacted"}.add("", compacted.summary);
}

Passage tellingOf(const events::TurnFinished& turn) {
  Passage telling{"Turn finished: " + nameOf(turn.reason)};
  if (turn.error) telling.add(turn.error->code, turn.error->message);
  for (const events::ChangedFile& file : turn.changes.files) telling.add("", file.text());
  if (turn.changes.moreFiles > 0) telling.add("more files", turn.changes.moreFiles);
  return telling.add("", turn.changes.diff);
}

Passage tellingOf(const events::ContextStarted& context) {
  std::vector<std::string> tools;
  tools.reserve(context.tools.size());
  for (const events::OfferedTool& tool : context.tools) tools.push_back(tool.name);
  return Passage{"The model was given its instructions and tools"}
      .add("tools", join(tools, ", "))
      .add("", excerptOf(context.system));
}

Passage tellingOf(const events::ContextUpdated& update) {
  return Passage{"The model was told of a change"}.add("", excerptOf(update.text));
}

Passage tellingOf(const events::ContextAdded& added) {
  return Passage{"The model was told"}.add("file", added.path).add("", excerptOf(added.text));
}

Passage tellingOf(const events::ImagesRefused& refused) {
  return {refused.all ? "The provider refused all images"
                      : "The provider refused the latest images"};
}

Passage tellingOf(const events::GrantAdded& added) {
  return Passage{added.sessionId ? "Allowed for the session" : "Always allowed"}.add(
      "", join(added.grants, "\n"));
}

Passage tellingOf(const events::ReviewKept& kept) {
  return Passage{"The user kept changes"}.add("hunks", join(kept.hunks, ", "));
}

Passage tellingOf(const events::SubagentStarted& child) {
  return Passage{fmt::format("Sub-agent {} started, {}", child.sessionId,
                             child.draft ? "in a draft" : "read-only")}
      .add("title", child.title)
      .add("model", child.model);
}

Passage tellingOf(const events::SubagentFinished& child) {
  return Passage{fmt::format("Sub-agent {} finished: {}", child.sessionId, nameOf(child.reason))}
      .add("its log", fmt::format("{} events, head {}", child.link.length, child.link.head));
}

Passage tellingOf(const events::SubagentLinked& child) {
  return {fmt::format("The log of sub-agent {}: {} events, head {}", child.sessionId,
                      child.link.length, child.link.head)};
}

Passage tellingOf(const events::SessionDelegated& rights) {
  return {fmt::format("A {}sub-agent of {}, which is in {} mode",
                      rights.readOnly ? "read-only " : "", rights.parentId,
                      nameOf(rights.parentMode))};
}

Passage tellingOf(const events::DraftMerged& merged) {
  return Passage{"The draft was merged"}
      .add("files", join(merged.files, ", "))
      .add("written in session", merged.writtenIn ? merged.writtenIn->sessionId : "")
      .add("", merged.message);
}

Passage tellingOf(const events::DraftCaughtUp& caughtUp) {
  return Passage{"The draft caught up with the workspace"}
      .add("files", join(caughtUp.files, ", "))
      .add("", caughtUp.message);
}

Passage tellingOf(const events::DraftDiscarded& /*discarded*/) {
  return {"The draft was discarded"};
}

/// An event of any other type is shown as it was logged.
template <typename First, typename... Others>
Passage tellOneOf(const events::Event& event) {
  if (const std::optional<First> known = event.as<First>()) return tellingOf(*known);
  if constexpr (sizeof...(Others) > 0) {
    return tellOneOf<Others...>(event);
  } else {
    return Passage{event.type}.add("", event.data);
  }
}

Passage tellEvent(const events::Event& event) {
  using namespace events;
  if (event.is<TurnStarted>()) return {fmt::format("Turn {} started", event.turnId)};
  return tellOneOf<SessionStarted, SessionConfigured, UserMessage, ModelMessage, ModelUsage,
                   ToolRequested, PolicyDecided, ApprovalRequested, ApprovalResolved, FilesChanged,
                   FoldersCreated, FoldersRemoved, ToolFinished, CommandRecorded, CommandFinished,
                   NetworkDecided, ReviewUndone, Notice, ContextCompacted, TurnFinished,
                   QuestionAsked, QuestionResolved, ContextStarted, ContextUpdated, ContextAdded,
                   ImagesRefused, GrantAdded, ReviewKept, SubagentStarted, SubagentFinished,
                   SubagentLinked, SessionDelegated, DraftMerged, DraftCaughtUp, DraftDiscarded>(
      event);
}

}  // namespace

std::string Account::tell(const events::Event& event) {
  count(event);
  const Passage telling = tellEvent(event);
  const std::string whole = printable(
      fmt::format("#{:<4} {}  {}\n{}", event.seq, event.time, telling.headline, telling.body));
  std::string text = event.is<events::TurnStarted>() ? "\n" : "";
  std::string_view margin;
  for (const std::string_view line : split({whole.data(), whole.size() - 1}, '\n')) {
    text.append(margin).append(line).push_back('\n');
    margin = "      | ";
  }
  return text;
}

std::string Account::beginLinked(const Link& link) {
  within_ = link.kind;
  return fmt::format("\n{}\n", link.heading());
}

void Account::count(const events::Event& event) {
  if (within_ == Link::Kind::merge) return;
  if (event.is<events::TurnStarted>()) ++turns_;
  if (event.is<events::ToolRequested>()) ++calls_;
  if (event.is<events::CommandRecorded>()) ++commands_;
  const auto policy = event.as<events::PolicyDecided>();
  if (policy && policy->decision == config::Decision::deny) ++denials_;
  if (within_) return;
  if (event.is<events::ApprovalRequested>()) ++approvals_;
  if (const auto answer = event.as<events::ApprovalResolved>()) {
    if (answer->decision == events::Resolution::deny) ++denials_;
  } else if (const auto usage = event.as<events::ModelUsage>()) {
    input_ += usage->input;
    cached_ += usage->cached;
    output_ += usage->output;
  }
}

std::string Account::totals() const {
  return fmt::format(
      "Turns: {}. Tool calls: {}. Commands run: {}. Approvals asked: {}. Denials: {}.\n"
      "Tokens: {} in ({} cached), {} out.\n",
      turns_, calls_, commands_, approvals_, denials_, input_, cached_, output_);
}

}  // namespace lockstep::audit
