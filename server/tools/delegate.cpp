#include "server/tools/delegate.hpp"

#include <fmt/format.h>

#include "base/counts.hpp"
#include "base/text.hpp"

namespace lockstep::tools {
namespace {

using call::Subagents;

constexpr size_t longestDelegatedPrompt = size_t{256} << 10;
constexpr size_t longestReportedDiff = size_t{16} << 10;

constexpr const char* delegateDescription =
    "Give a self-contained task to a sub-agent, and wait for its report. It sees nothing of this "
    "conversation, and cannot write unless `draft`. Several calls in one step run at once. Use it "
    "for wide searches and independent work, not for what a few calls can do.";

constexpr std::string_view delegateSchema = R"({
  "type": "object",
  "properties": {
    "prompt": {"type": "string"},
    "draft": {"type": "boolean",
              "description": "It edits a private copy of the files. Then call finish_draft."},
    "model": {"type": "string", "description": "provider/model. By default, yours."}
  },
  "required": ["prompt"]
})";

constexpr const char* finishDraftDescription =
    "Merge a sub-agent's draft into your files, or discard it.";

constexpr std::string_view finishDraftSchema = R"({
  "type": "object",
  "properties": {
    "draft": {"type": "string"},
    "action": {"type": "string", "enum": ["merge", "discard"]}
  },
  "required": ["draft", "action"]
})";

std::string titleOfDelegation(const Json& arguments) {
  return fmt::format("Delegate{}: {}", arguments["draft"].boolean() ? " in a draft" : "",
                     trim(arguments["prompt"].text()));
}

std::string titleOfFinishing(const Json& arguments) {
  return fmt::format("{} the draft {}", arguments["action"] == "discard" ? "Discard" : "Merge",
                     arguments["draft"].text());
}

void requireSubagentsOn(const Subagents& subagents) {
  if (subagents.limit() > 0) return;
  throw Failure(Fault::denied, "Sub-agents are off, as `maxSubagents` is 0. Do the work yourself.");
}

void addDraftChanges(Json& fields, const Subagents::Report& report) {
  const events::TurnChanges& changes = report.ending.changes;
  fields.set("draft", report.sessionId).set("files", events::encode(changes.files));
  if (changes.moreFiles > 0) fields.set("moreFiles", changes.moreFiles);
  // Not `diff`, which front ends take for a change to the session's own files.
  const std::string_view diff = utf8Prefix(changes.diff, longestReportedDiff);
  fields.set("draftDiff",
             fmt::format("{}{}", diff, diff.size() < changes.diff.size() ? "\n[Cut off.]" : ""));
}

[[noreturn]] void throwUnfinished(const events::TurnFinished& ending, Json fields) {
  if (ending.reason == events::TurnEnd::cancelled) {
    throw call::DetailedFailure(Fault::cancelled, "The sub-agent was cancelled before it finished.",
                                std::move(fields));
  }
  const events::Error error = ending.error.value_or(events::Error());
  throw call::DetailedFailure(faultNamed(error.code),
                              "The sub-agent did not finish: " + error.message, std::move(fields));
}

class Delegating final : public call::Action {
 public:
  Delegating(Subagents& subagents, const call::Call& call)
      : subagents_(subagents),
        call_(call),
        assignment_(events::decode<Subagents::Assignment>(call.arguments)) {
    requireSubagentsOn(subagents);
    if (trim(assignment_.prompt).empty())
      throw Failure(Fault::invalidArguments,
                    "`prompt` is empty. Say what the sub-agent should do.");
    if (assignment_.prompt.size() > longestDelegatedPrompt) {
      throw Failure(Fault::tooLarge,
                    fmt::format("`prompt` may have {} KiB. Name files instead of quoting them.",
                                longestDelegatedPrompt >> 10));
    }
    if (assignment_.draft && call.session.mode() == config::Mode::plan) {
      throw Failure(Fault::denied,
                    "Nothing is written in plan mode, not even in a draft. Leave out `draft`.");
    }
    if (assignment_.model == "") assignment_.model.reset();
    // The sub-agent's own calls are each judged as they come.
    intent.effect = policy::Effect::read;
    intent.title = firstLine(titleOfDelegation(call.arguments), 160);
    if (assignment_.model) intent.caution = subagents.checkModel(call, *assignment_.model);
  }

  Task<call::Result> execute(const call::Consent& /*consent*/) override {
    const Subagents::Report report = co_await subagents_.run(call_, assignment_);
    Json fields{{"sessionId", report.sessionId}, {"report", report.text}};
    if (assignment_.draft) addDraftChanges(fields, report);
    if (report.ending.reason != events::TurnEnd::completed)
      throwUnfinished(report.ending, std::move(fields));
    co_return call::Result(std::move(fields));
  }

 private:
  Subagents& subagents_;
  const call::Call& call_;
  Subagents::Assignment assignment_;
};

class Delegate final : public call::Tool {
 public:
  explicit Delegate(Subagents& subagents) : subagents_(subagents) {}

  const call::ToolSpec& spec() const override { return spec_; }

  events::CallWording describe(const Json& arguments) const override {
    return {events::CallKind::other, titleOfDelegation(arguments)};
  }

  Task<bool> canWork(const call::SessionContext& /*session*/, view::View& /*view*/) const override {
    co_return subagents_.limit() > 0;
  }

  Task<std::unique_ptr<call::Action>> prepare(const call::Call& call) override {
    co_return std::make_unique<Delegating>(subagents_, call);
  }

  void present(const Json& /*arguments*/, call::ResultText& text) const override {
    text.take("sessionId");
    const Json report = text.take("report");
    if (!report.text().empty()) {
      text.remark(text.failed() ? "The sub-agent's last words:" : "The sub-agent reports:");
      text.add(report.text());
    } else if (!text.failed()) {
      text.remark("The sub-agent gave no report.");
    }
    const Json draft = text.take("draft");
    if (draft.isNull()) return;
    const auto files = events::decode<std::vector<events::ChangedFile>>(text.take("files"));
    // A turn that was cut short may not have listed its changes.
    const char* none = text.failed() ? "It may hold changes." : "It changed nothing.";
    text.remark(
        fmt::format("Its draft is {}. Your files are unchanged until you merge that with {}. {}",
                    draft.text(), call::finishDraftTool, files.empty() ? none : "It changed:"));
    for (const events::ChangedFile& file : files) text.add(file.text());
    text.add(text.take("draftDiff").text());
  }

  std::string summarise(const Json& result) const override {
    if (!result.contains("draft")) return "reported";
    const size_t count =
        result["files"].items().size() + static_cast<size_t>(result["moreFiles"].integer());
    return countOfFiles(count) + " changed in the draft";
  }

 private:
  Subagents& subagents_;
  // `readOnly`, as not even a draft changes the caller's files.
  call::ToolSpec spec_{std::string(call::delegateTool), delegateDescription,
                       Json::parse(delegateSchema), true};
};

class FinishDraft final : public call::Tool {
 public:
  explicit FinishDraft(Subagents& subagents) : subagents_(subagents) {}

  const call::ToolSpec& spec() const override { return spec_; }

  events::CallWording describe(const Json& arguments) const override {
    const bool discards = arguments["action"] == "discard";
    return {discards ? events::CallKind::other : events::CallKind::edit,
            titleOfFinishing(arguments)};
  }

  Task<bool> canWork(const call::SessionContext& /*session*/, view::View& /*view*/) const override {
    co_return subagents_.limit() > 0;
  }

  Task<std::unique_ptr<call::Action>> prepare(const call::Call& call) override {
    const std::string& draft = call.arguments["draft"].text();
    if (call.arguments["action"] == "discard") return subagents_.prepareDiscard(call, draft);
    return subagents_.prepareMerge(call, draft);
  }

  void present(const Json& /*arguments*/, call::ResultText& text) const override {
    if (text.failed()) return;
    // The message says all of this in words, and the model has seen the diff.
    for (const char* said :
         {"files", "conflicts", "reasons", "ignored", "remaining", "tests", "diff"})
      text.take(said);
    text.add(text.take("message").text());
  }

  std::string summarise(const Json& result) const override {
    return firstLine(result["message"].text(), 160);
  }

 private:
  Subagents& subagents_;
  call::ToolSpec spec_{std::string(call::finishDraftTool), finishDraftDescription,
                       Json::parse(finishDraftSchema)};
};

}  // namespace

call::Toolset subagentTools(call::Subagents& subagents) {
  return {std::make_shared<Delegate>(subagents), std::make_shared<FinishDraft>(subagents)};
}

}  // namespace lockstep::tools
