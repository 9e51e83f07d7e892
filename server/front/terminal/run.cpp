#include "server/front/terminal/run.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <csignal>

#include "base/async/scope.hpp"
#include "server/events/turn.hpp"
#include "server/events/unattended.hpp"
#include "server/front/root_names.hpp"
#include "server/front/terminal/asker.hpp"
#include "server/front/terminal/background_commands.hpp"
#include "server/front/terminal/turn_view.hpp"

namespace lockstep::terminal {
namespace {

constexpr int exitCancelled = 128 + SIGINT;

class Run final : public api::Subscriber {
 public:
  Run(const config::Paths& paths, const config::Settings& settings, const Path& root,
      RunOptions options)
      : options_(std::move(options)), host_(paths, settings, front::namesOfRoot(root)) {
    host_.subscribeToAll(*this);
  }

  Task<int> main() {
    const async::SignalWatch signals(stopSignals_, [this](int /*signal*/) { interrupt(); });
    const events::TurnFinished ending = co_await async::finally(runTurn(), shutdown());
    co_return report(ending);
  }

  void onEvent(const api::Delivery& delivery) override {
    const events::Event& event = delivery.event;
    if (options_.json) {
      // JSON escapes control characters itself, so this needs no more care.
      const std::string line = delivery.encoded + "\n";
      std::fwrite(line.data(), 1, line.size(), stdout);
      std::fflush(stdout);
    } else {
      view_.show(event);
    }
    if (const auto ended = backgroundCommands_.note(event)) errors_.line(*ended, Style::yellow);
    if (const auto question = event.as<events::ApprovalRequested>()) {
      background_.spawn(
          approve(delivery.sessionId, event, questions_[question->approvalId].get_token()));
    } else if (const auto resolved = event.as<events::ApprovalResolved>()) {
      if (auto open = questions_.extract(resolved->approvalId)) open.mapped().request_stop();
    } else if (const auto asked = event.as<events::QuestionAsked>()) {
      background_.spawn(answer(*asked, questions_[asked->questionId].get_token()));
    } else if (const auto closed = event.as<events::QuestionResolved>()) {
      if (auto open = questions_.extract(closed->questionId)) open.mapped().request_stop();
    } else if (const auto turn = event.as<events::TurnFinished>()) {
      noteEnding(event.turnId, *turn);
    }
    if (!questions_.empty() || ending_.isSet()) listening_.request_stop();
    changed_.notify();
    if (out_.broken() && !interrupted_) interrupt();
  }

  bool answersQuestions(const std::string& /*sessionId*/) const override {
    return asker_ != nullptr;
  }

  void onDelta(const std::string& /*sessionId*/, const events::Delta& delta) override {
    if (!options_.json) view_.show(delta);
  }

  void onLogLost(const std::string& /*sessionId*/, const std::string& /*turnId*/,
                 const std::string& message) override {
    if (prompted_) ending_.set({events::TurnEnd::error, events::Error{.message = message}});
  }

  void onWarning(const std::string& /*sessionId*/, const std::string& message) override {
    errors_.line(message, Style::yellow);
  }

 private:
  /// Another window's turn may come first, and this one may end before its id is known.
  void noteEnding(const std::string& turnId, const events::TurnFinished& turn) {
    if (turnId_.empty()) {
      earlyEndings_.emplace(turnId, turn);
    } else if (turnId == turnId_) {
      ending_.set(turn);
    }
  }

  Task<> shutdown() {
    over_ = true;
    listening_.request_stop();
    changed_.notify();
    co_await host_.shutdown();
    co_await background_.join();
  }

  Task<events::TurnFinished> runTurn() {
    const api::Options wanted{
        .mode = options_.mode, .model = options_.model, .effort = options_.effort};
    if (options_.resume) {
      co_await host_.open(*options_.resume);
      sessionId_ = *options_.resume;
      if (options_.allows && host_.isAttached(sessionId_)) {
        throw Failure(Fault::conflict,
                      fmt::format("--allow cannot apply: another window holds session {0}, and its "
                                  "turns use that window's settings. Leave --allow out, close the "
                                  "session there, or go on with a copy from `lockstep fork {0}`.",
                                  sessionId_));
      }
      if (wanted.mode || wanted.model || wanted.effort) host_.configure(sessionId_, wanted);
    } else {
      // Checked first, so that a missing model leaves no empty session behind.
      host_.requireModel(wanted.model);
      sessionId_ = co_await host_.create(wanted);
    }
    if (interrupted_) co_return events::TurnFinished{events::TurnEnd::cancelled};
    prompted_ = true;
    turnId_ = co_await host_.prompt(sessionId_, std::move(options_.prompt));
    if (const auto ended = earlyEndings_.extract(turnId_)) ending_.set(ended.mapped());
    // A pager at the end of a pipe reads the same keyboard.
    if (asker_ && ::isatty(STDOUT_FILENO) == 1) background_.spawn(steer());
    co_return co_await ending_.take();
  }

  /// Passes on each line that is typed while no question is open.
  Task<> steer() {
    while (!over_ && !ending_.isSet()) {
      if (!questions_.empty()) {
        co_await changed_.wait();
        continue;
      }
      listening_ = {};
      try {
        const std::optional<std::string> line = co_await asker_->nextLine(listening_.get_token());
        if (!line || ending_.isSet() || interrupted_) co_return;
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

  void interrupt() {
    // The commands die with this process, and the log is mended when it is next opened.
    if (std::exchange(interrupted_, true)) std::_Exit(exitCancelled);
    background_.spawn(host_.cancel(sessionId_));
  }

  Task<> approve(std::string sessionId, events::Event event, std::stop_token withdrawn) {
    event = co_await host_.restore(std::move(sessionId), std::move(event));
    auto question = events::decode<events::ApprovalRequested>(event.data);
    if (!withdrawn.stop_requested()) co_await answer(std::move(question), withdrawn);
  }

  Task<> answer(events::ApprovalRequested question, std::stop_token withdrawn) {
    const async::Mutex::Guard alone = co_await asking_.lock(withdrawn);
    events::Consent consent{.answer = events::Answer::deny,
                            .reason = std::string(events::nobodyToAsk)};
    if (asker_) {
      consent = co_await asker_->ask(question, withdrawn);
    } else {
      const std::string options = question.permissions.asOptions();
      std::string otherWay =
          options.empty() ? ", or allow it in the settings" : ", or with " + options;
      std::string cause;
      // What cannot be allowed for a session, such as a protected path, asks whatever is set.
      if (question.choices.size() <= 2 && question.preview.diff) {
        otherWay.clear();
        cause = question.reason.value_or("") + " ";
      }
      errors_.line(
          fmt::format("Denied, as there is no terminal to ask at: {}. {}Run this at a terminal{}.",
                      question.title, cause, otherWay),
          Style::yellow);
    }
    host_.respond(sessionId_, question.approvalId, std::move(consent));
  }

  Task<> answer(events::QuestionAsked asked, std::stop_token withdrawn) {
    const async::Mutex::Guard alone = co_await asking_.lock(withdrawn);
    std::optional<std::string> given = co_await asker_->ask(asked, withdrawn);
    host_.answer(sessionId_, asked.questionId, std::move(given));
  }

  int report(const events::TurnFinished& ending) {
    const bool cancelled = ending.reason == events::TurnEnd::cancelled;
    if (cancelled) errors_.line("Cancelled.", Style::yellow);
    if (ending.error) {
      errors_.line("lockstep: " + ending.error->message, Style::red);
    }
    errors_.line(fmt::format("Session {0}. To go on: lockstep run --resume {0} PROMPT", sessionId_),
                 Style::dim);
    if (ending.reason == events::TurnEnd::completed) return 0;
    return cancelled ? exitCancelled : 1;
  }

  const std::vector<int> stopSignals_ = {SIGINT, SIGTERM, SIGHUP};
  RunOptions options_;
  Terminal out_{stdout};
  Terminal errors_{stderr};
  TurnView view_{out_, errors_};
  BackgroundCommands backgroundCommands_;
  std::unique_ptr<Asker> asker_ = Asker::open(errors_);
  api::Host host_;
  std::string sessionId_;
  std::string turnId_;
  std::map<std::string, events::TurnFinished> earlyEndings_;
  std::map<std::string, std::stop_source> questions_;
  async::Mutex asking_;
  async::TaskGroup background_;
  async::Deferred<events::TurnFinished> ending_;
  std::stop_source listening_;
  async::Condition changed_;
  bool over_ = false;
  bool prompted_ = false;
  bool interrupted_ = false;
};

}  // namespace

int runPrompt(const config::Paths& paths, const config::Settings& settings, const Path& root,
              const RunOptions& options) {
  Run run(paths, settings, root, options);
  return async::run(run.main());
}

}  // namespace lockstep::terminal
