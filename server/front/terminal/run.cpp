#include "server/front/terminal/run.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "server/events/session.hpp"
#include "server/front/drafts.hpp"
#include "server/front/terminal/background_commands.hpp"
#include "server/front/terminal/session_command.hpp"
#include "server/front/terminal/turn_view.hpp"

namespace lockstep::terminal {
namespace {

class Run final : public SessionCommand {
 public:
  Run(const config::Paths& paths, const config::Settings& settings, const Path& root,
      RunOptions options)
      : SessionCommand(paths, settings, root), options_(std::move(options)) {}

  Task<events::TurnFinished> runTurn() {
    view_.inDraft = options_.draft;
    sessionId_ = co_await openForRun(host_, options_, options_.model);
    events::TurnFinished ending = co_await follow(sessionId_, start());
    if (ending.reason != events::TurnEnd::completed)
      discarded_ = co_await discardIfUnused(host_, options_, sessionId_);
    co_return ending;
  }

  int report(const events::TurnFinished& ending) {
    const bool cancelled = ending.reason == events::TurnEnd::cancelled;
    if (cancelled) errors_.line("Cancelled.", Style::yellow);
    if (ending.error) {
      errors_.line("lockstep: " + ending.error->message, Style::red);
    }
    showNextSteps();
    if (ending.reason == events::TurnEnd::completed) return 0;
    return cancelled ? exitCancelled : 1;
  }

  void onDelta(const std::string& /*sessionId*/, const events::Delta& delta) override {
    if (!options_.json) view_.show(delta);
  }

 private:
  void showNextSteps() {
    if (discarded_) return errors_.line("Nothing was done, so the draft is discarded.", Style::dim);
    errors_.line(fmt::format("{0} {1}. To go on: lockstep run --resume {1} PROMPT",
                             options_.draft ? "Draft" : "Session", sessionId_),
                 Style::dim);
    if (!options_.draft) return;
    errors_.line(fmt::format("Your files are as they were. Next: lockstep diff|merge|discard {}",
                             front::shortId(sessionId_)),
                 Style::dim);
  }

  void show(const api::Delivery& delivery) override {
    if (options_.json) {
      printJsonLine(delivery.encoded);
    } else {
      view_.show(delivery.event);
    }
    if (const auto ended = backgroundCommands_.note(delivery.event))
      errors_.line(*ended, Style::yellow);
  }

  void onChange() override {
    if (hasQuestions() || shuttingDown()) listening_.request_stop();
    mayListen_.notify();
  }

  Task<std::string> start() {
    std::string turnId = co_await host_.prompt(sessionId_, std::move(options_.prompt));
    // A pager at the end of a pipe reads the same keyboard.
    if (asker_ && ::isatty(STDOUT_FILENO) == 1) background_.spawn(steer());
    co_return turnId;
  }

  /// Passes on each line that is typed while no question is open.
  Task<> steer() {
    while (!shuttingDown()) {
      if (hasQuestions()) {
        co_await mayListen_.wait();
        continue;
      }
      listening_ = {};
      try {
        const std::optional<std::string> line = co_await asker_->nextLine(listening_.get_token());
        if (!line || shuttingDown() || interrupted()) co_return;
        if (line->empty()) continue;
        const api::Prompt prompt{.text = *line};
        co_await host_.prompt(sessionId_, prompt);
        errors_.line("(The model gets that at its next step.)", Style::dim);
      } catch (const Failure& failure) {
        if (failure.fault() == Fault::cancelled) continue;
        errors_.line(std::string("lockstep: ") + failure.what(), Style::red);
        co_return;
      }
    }
  }

  RunOptions options_;
  TurnView view_{out_, errors_};
  BackgroundCommands backgroundCommands_;
  std::string sessionId_;
  bool discarded_ = false;
  std::stop_source listening_;
  async::Condition mayListen_;
};

/// Whether a page of `session/load` is a whole log, with one turn at most and no work.
bool showsNoWork(const Json& page) {
  using namespace events;
  const std::vector<std::string> idle =
      typesOf<SessionStarted, SessionConfigured, TurnStarted, UserMessage, Notice, QuestionAsked,
              QuestionResolved, TurnFinished>();
  std::multiset<std::string_view> types;
  for (const Json& entry : page["events"].items()) {
    const std::string& type = entry["event"]["type"].text();
    if (std::ranges::count(idle, type) == 0) return false;
    types.insert(type);
  }
  // Any more would be another window's.
  if (types.count(TurnStarted::type) > 1 || types.count(UserMessage::type) > 1) return false;
  return !page["more"].boolean() && page["damage"].isNull();
}

}  // namespace

Task<bool> discardIfUnused(api::Host& host, const RunOptions& options, std::string sessionId) {
  if (!options.target || options.resume) co_return false;
  // Also after Ctrl-C.
  const std::stop_token never;
  const Json draft = front::naming(sessionId);
  const Json reading = front::naming(sessionId).set("readOnly", true);
  try {
    const Json page = co_await front::request(host, "session/load", reading, never);
    if (!showsNoWork(page)) co_return false;
    co_await front::request(host, "draft/discard", draft, never);
  } catch (const Failure&) {
    co_return false;  // It is then listed as any draft is, and the turn's own error is what counts.
  }
  co_return true;
}

Task<std::string> openForRun(api::Host& host, const RunOptions& options,
                             std::optional<std::string> model) {
  api::Options wanted{.mode = options.mode, .model = std::move(model), .effort = options.effort};
  if (!options.resume) {
    // Checked first, so that a missing model leaves no empty session behind.
    host.requireModel(wanted.model);
    wanted.draft = options.draft;
    wanted.target = options.target;
    co_return co_await host.create(wanted);
  }
  const std::string sessionId = *options.resume;
  co_await host.open(sessionId);
  // A draft is always held by a process of its own, which takes them from the window that starts
  // it.
  if (options.allows && !options.draft && host.isAttached(sessionId)) {
    throw Failure(Fault::conflict,
                  fmt::format("--allow cannot apply: another window holds session {0}, and its "
                              "turns use that window's settings. Leave --allow out, close the "
                              "session there, or go on with a copy from `lockstep fork {0}`.",
                              sessionId));
  }
  if (wanted.mode || wanted.model || wanted.effort) host.configure(sessionId, wanted);
  co_return sessionId;
}

int runPrompt(const config::Paths& paths, const config::Settings& settings, const Path& root,
              const RunOptions& options) {
  Run command(paths, settings, root, options);
  return command.report(command.run(command.runTurn()));
}

}  // namespace lockstep::terminal
