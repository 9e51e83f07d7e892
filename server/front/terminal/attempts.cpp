#include "server/front/terminal/attempts.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.hpp"
#include "server/events/session.hpp"
#include "server/front/terminal/attempt_report.hpp"
#include "server/front/terminal/session_command.hpp"
#include "server/front/terminal/turn_view.hpp"

namespace lockstep::terminal {
namespace {

constexpr int checkSeconds = 3600;

class Attempts final : public SessionCommand {
 public:
  Attempts(const config::Paths& paths, const config::Settings& settings, const Path& root,
           RunOptions options, AttemptOptions plan)
      : SessionCommand(paths, settings, root),
        options_(std::move(options)),
        plan_(std::move(plan)),
        attempts_(plan_.count) {
    view_.inDraft = true;
  }

  Task<int> main() {
    for (size_t at = 0; at < attempts_.size(); ++at) {
      Attempt& attempt = attempts_[at];
      attempt.number = at + 1;
      if (!plan_.models.empty()) attempt.model = plan_.models[at % plan_.models.size()];
      // A misspelt model is found before the others have cost anything.
      if (!options_.resume) host_.requireModel(attempt.model);
    }
    async::TaskGroup running;
    for (Attempt& attempt : attempts_) running.spawn(carryOut(attempt));
    co_await running.join();
    onChange();
    if (!madeAnyDraft_ && !interrupted())
      throw Failure(Fault::ioError, attempts_.front().error.value_or("No draft was made."));

    report();
    const Attempt* chosen = co_await choose();
    if (chosen != nullptr) co_return co_await mergeOnly(*chosen);
    showCommands();
    if (interrupted()) co_return exitCancelled;
    co_return std::ranges::any_of(attempts_, &Attempt::succeeded) ? 0 : 1;
  }

  void onDelta(const std::string& /*sessionId*/, const events::Delta& delta) override {
    if (streams()) view_.show(delta);
  }

  void onWarning(const std::string& sessionId, const std::string& message) override {
    note(sessionId, message, Style::yellow);
  }

 private:
  struct HeldLine {
    std::string text;
    Style style;
  };

  bool anyHasDraft() const {
    return std::ranges::any_of(attempts_,
                               [](const Attempt& one) { return !one.sessionId.empty(); });
  }

  /// A single attempt is shown as any run is.
  bool streams() const { return attempts_.size() == 1 && !options_.json; }

  /// Its failure is its own, and the others go on.
  Task<> carryOut(Attempt& attempt) {
    try {
      co_await work(attempt);
    } catch (const std::exception& error) {
      attempt.reason = interrupted() ? events::TurnEnd::cancelled : events::TurnEnd::error;
      if (!interrupted()) attempt.error = error.what();
    }
    if (!attempt.model) attempt.model = host_.settings().model;
    try {
      if (host_.isOpen(attempt.sessionId))
        co_await async::finally(conclude(attempt), host_.close(attempt.sessionId));
    } catch (const std::exception& error) {
      if (!attempt.error) attempt.error = error.what();
    }
    if (!attempt.sessionId.empty() && attempt.reason != events::TurnEnd::completed) {
      const bool discarded = co_await discardIfUnused(host_, options_, attempt.sessionId);
      if (discarded) {
        note(attempt.sessionId, "Nothing was done, so the draft is discarded.", Style::dim);
        attempt.sessionId.clear();
      }
    }
    if (attempts_.size() > 1) {
      print(fmt::format("[{}] Finished: {}", attempt.number, attempt.verdict()),
            attempt.succeeded() ? Style::green : Style::red);
    }
  }

  Task<> work(Attempt& attempt) {
    attempt.sessionId = co_await openForRun(host_, options_, attempt.model);
    madeAnyDraft_ = true;
    if (!attempt.model) attempt.model = host_.options(attempt.sessionId).model;
    note(attempt.sessionId, "Draft " + front::shortId(attempt.sessionId), Style::dim);
    const events::TurnFinished ending =
        co_await follow(attempt.sessionId, host_.prompt(attempt.sessionId, options_.prompt));
    attempt.reason = ending.reason;
    if (ending.error) attempt.error = ending.error->message;
    if (!plan_.check || ending.reason != events::TurnEnd::completed) co_return;
    Json params = front::naming(attempt.sessionId).set("name", "run_command");
    params.set("arguments", {{"command", *plan_.check}, {"timeout", checkSeconds}});
    constexpr int mostChecks = 3;
    for (int checks = 0; checks < mostChecks && (!attempt.check || attempt.inDoubt()); ++checks)
      attempt.check = co_await requestTurn("tool/call", params);
    if (!attempt.succeeded()) async::throwIfCancelled(interruption());
  }

  /// Also after Ctrl-C, to show what the drafts hold.
  Task<> conclude(Attempt& attempt) {
    const Json params = front::naming(attempt.sessionId);
    const Json result = co_await front::request(host_, "draft/diff", params, std::stop_token());
    attempt.diff = front::DraftDiff::of(result);
    if (attempts_.size() == 1) co_return;
    // Otherwise the drafts could not be told apart in a list.
    const std::string model = plan_.models.size() > 1 ? ", " + attempt.model.value_or("") : "";
    const std::string title =
        fmt::format("Attempt {}{}: {}", attempt.number, model, host_.titleOf(attempt.sessionId));
    host_.configure(attempt.sessionId, {.title = title});
    co_await host_.configured(attempt.sessionId);
  }

  void show(const api::Delivery& delivery) override {
    if (reported_) return;
    const std::string& sessionId = delivery.sessionId;
    const events::Event& event = delivery.event;
    if (const auto usage = event.as<events::ModelUsage>()) {
      const auto attempt = std::ranges::find(attempts_, sessionId, &Attempt::sessionId);
      if (attempt != attempts_.end()) attempt->spent = usage->session;
    }
    if (options_.json) {
      printJsonLine(fmt::format(R"({{"sessionId":"{}",{})", sessionId,
                                std::string_view(delivery.encoded).substr(1)));
    } else if (streams()) {
      view_.show(event);
    } else {
      showProgress(sessionId, event);
    }
  }

  /// Whole lines only, so that those of several attempts can stand between each other.
  void showProgress(const std::string& sessionId, const events::Event& event) {
    constexpr size_t longest = 200;
    if (const auto requested = event.as<events::ToolRequested>()) {
      note(sessionId, "● " + firstLine(requested->wording.title, longest), Style::plain);
    } else if (const auto finished = event.as<events::ToolFinished>()) {
      if (finished->wording.status != events::CallStatus::ok)
        note(sessionId, "  └ " + firstLine(finished->wording.summary, longest), Style::red);
    } else if (const auto reply = event.as<events::ModelMessage>()) {
      if (const std::string_view text = trim(reply->text); !text.empty())
        note(sessionId, firstLine(text, longest), Style::plain);
    } else if (const auto notice = event.as<events::Notice>()) {
      note(sessionId, notice->message,
           notice->level == events::Level::info ? Style::dim : Style::yellow);
    }
  }

  std::string labelOf(const std::string& sessionId) const override {
    if (attempts_.size() == 1 || sessionId.empty()) return {};
    const auto attempt = std::ranges::find(attempts_, sessionId, &Attempt::sessionId);
    // A draft may have news before it is known whose it is.
    return fmt::format("[{}] ", attempt == attempts_.end() ? front::shortId(sessionId)
                                                           : std::to_string(attempt->number));
  }

  void note(const std::string& sessionId, const std::string& text, Style style) {
    print(labelOf(sessionId) + text, style);
  }

  void print(std::string text, Style style) {
    held_.push_back({std::move(text), style});
    onChange();
  }

  /// Progress waits while a question is open, or it would push that off the screen.
  void onChange() override {
    if (asker_ && hasQuestions()) return;
    for (const HeldLine& line : std::exchange(held_, {})) errors_.line(line.text, line.style);
  }

  void report() {
    reported_ = true;
    if (!options_.json) return showAttempts(out_, attempts_);
    Json listed = Json::array();
    for (const Attempt& attempt : attempts_) listed.push(attempt.toJson());
    const Json last{{"type", "attempts"}, {"attempts", std::move(listed)}};
    printJsonLine(last.dump());
  }

  /// Null unless the user picks one to merge.
  Task<const Attempt*> choose() {
    const bool canAsk = asker_ && !options_.json && ::isatty(STDOUT_FILENO) == 1;
    if (!canAsk || interrupted() || std::ranges::none_of(attempts_, &Attempt::hasChanges))
      co_return nullptr;
    const std::string prompt = fmt::format(
        "Merge which, and discard the rest? [1-{}, or Enter to keep all] ", attempts_.size());
    try {
      if (attempts_.size() == 1) {
        const bool agreed = co_await asker_->confirm("Merge it?", interruption());
        co_return agreed ? &attempts_.front() : nullptr;
      }
      while (true) {
        const std::optional<std::string> line = co_await asker_->askLine(prompt, interruption());
        const std::string word = asciiLower(line.value_or(""));
        if (word.empty() || word == "n" || word == "no") co_return nullptr;
        for (const Attempt& attempt : attempts_) {
          if (word != std::to_string(attempt.number)) continue;
          if (attempt.hasChanges()) co_return &attempt;
          errors_.line("That one has no changes.");
        }
      }
    } catch (const Cancelled&) {
      co_return nullptr;
    }
  }

  /// The others are discarded only once all of it is in the workspace.
  Task<int> mergeOnly(const Attempt& chosen) {
    co_await host_.open(chosen.sessionId);
    const Json params = front::naming(chosen.sessionId);
    const Json result = co_await request("draft/merge", params);
    const std::string id = front::shortId(chosen.sessionId);
    const bool whole = result["remaining"].integer() == 0;
    errors_.line(result["message"].text(), whole ? Style::plain : Style::yellow);
    if (!whole) {
      errors_.line(fmt::format("No draft was discarded. To go on: lockstep merge {}{}", id,
                               result["resolvable"].items().empty() ? "" : " --catch-up"));
      co_return 1;
    }
    for (const Attempt& other : attempts_) {
      if (&other == &chosen || other.sessionId.empty()) continue;
      const Json unwanted = front::naming(other.sessionId);
      co_await request("draft/discard", unwanted);
    }
    errors_.line(fmt::format("{}To take the merge back: lockstep undo {}",
                             attempts_.size() > 1 ? "The others are discarded. " : "", id),
                 Style::dim);
    co_return 0;
  }

  void showCommands() {
    const auto isGood = [](const Attempt& one) { return one.succeeded() && one.hasChanges(); };
    const auto good =
        attempts_.size() == 1 ? attempts_.begin() : std::ranges::find_if(attempts_, isGood);
    std::vector<std::string> others;
    for (auto one = attempts_.begin(); one != attempts_.end(); ++one) {
      if (one != good && !one->sessionId.empty()) others.push_back(front::shortId(one->sessionId));
    }
    const std::string id = good == attempts_.end() ? "ID" : front::shortId(good->sessionId);
    if (interrupted()) errors_.line("Cancelled.", Style::yellow);
    if (!anyHasDraft()) return;
    errors_.line("Your files are as they were, and the drafts are kept. Next:");
    errors_.line("  lockstep diff " + id);
    errors_.line("  lockstep merge " + id);
    errors_.line("  lockstep discard " + (others.empty() ? id : join(others, " ")));
  }

  RunOptions options_;
  AttemptOptions plan_;
  std::vector<Attempt> attempts_;
  bool madeAnyDraft_ = false;
  TurnView view_{out_, errors_};
  std::vector<HeldLine> held_;
  bool reported_ = false;
};

}  // namespace

int runAttempts(const config::Paths& paths, const config::Settings& settings, const Path& root,
                const RunOptions& options, const AttemptOptions& attempts) {
  Attempts command(paths, settings, root, options, attempts);
  return command.run(command.main());
}

}  // namespace lockstep::terminal
