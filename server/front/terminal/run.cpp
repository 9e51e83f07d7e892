#include "server/front/terminal/run.hpp"

#include <fmt/core.h>

#include <csignal>

#include "server/front/root_names.hpp"
#include "server/front/terminal/asker.hpp"
#include "server/front/terminal/turn_view.hpp"
#include "server/model/models.hpp"
#include "server/session/describe.hpp"
#include "server/session/host.hpp"

namespace lockstep::terminal {
namespace {

constexpr int exitCancelled = 128 + SIGINT;

class Run final : public session::Listener {
 public:
  Run(const config::Paths& paths, const config::Settings& settings, const Path& root,
      RunOptions options)
      : options_(std::move(options)), host_(paths, settings, front::namesOfRoot(root), *this) {}

  Task<int> main() {
    const async::SignalWatch signals(stopSignals_, [this](int /*signal*/) { interrupt(); });
    std::exception_ptr error;
    Json ending;
    try {
      ending = co_await runTurn();
    } catch (...) {
      error = std::current_exception();
    }
    co_await host_.shutdown();
    co_await chores_.join();
    if (error) std::rethrow_exception(error);
    co_return report(ending);
  }

  void onEvent(const std::string& /*sessionId*/, const events::Event& event,
               const journal::Entry& entry) override {
    if (options_.json) {
      // JSON escapes control characters itself, so this needs no more care.
      const std::string line = entry.event + "\n";
      std::fwrite(line.data(), 1, line.size(), stdout);
      std::fflush(stdout);
    } else {
      view_.show(event);
    }
    if (event.type == "approval.requested") {
      chores_.spawn(answer(event.data, questions_[event.data["approvalId"].text()].get_token()));
    } else if (event.type == "approval.resolved") {
      if (auto open = questions_.extract(event.data["approvalId"].text()))
        open.mapped().request_stop();
    } else if (event.type == "turn.finished" && prompted_) {
      ending_.set(event.data);
    }
    if (out_.broken() && !interrupted_) interrupt();
  }

  void onDelta(const std::string& /*sessionId*/, call::DeltaKind kind, std::string_view text,
               const std::string& callId) override {
    if (!options_.json) view_.show(kind, text, callId);
  }

  void onLogLost(const std::string& /*sessionId*/, const std::string& /*turnId*/,
                 const std::string& message) override {
    if (prompted_) ending_.set({{"reason", "error"}, {"error", {{"message", message}}}});
  }

 private:
  Task<Json> runTurn() {
    const session::Options wanted{.mode = options_.mode, .model = options_.model};
    if (options_.resume) {
      session_ = co_await host_.open(*options_.resume);
      if (wanted.mode || wanted.model) session_->configure(wanted);
    } else {
      // Checked first, so that a missing model leaves no empty session behind.
      host_.project().settings().requireValid();
      host_.project().models().resolve(wanted.model);
      session_ = co_await host_.create(wanted);
    }
    if (interrupted_) co_return Json::object().set("reason", "cancelled");
    prompted_ = true;
    const session::Prompt prompt{.text = options_.prompt};
    co_await session_->prompt(prompt);
    co_return co_await ending_.take();
  }

  void interrupt() {
    // The commands die with this process, and the log is mended when it is next opened.
    if (std::exchange(interrupted_, true)) std::_Exit(exitCancelled);
    if (session_) chores_.spawn(session_->cancel());
  }

  Task<> answer(Json question, std::stop_token withdrawn) {
    const async::Mutex::Guard alone = co_await asking_.lock(withdrawn);
    call::Consent consent{.answer = call::Answer::deny, .reason = "there is no terminal to ask at"};
    if (asker_) {
      session_->recorder().log().blobs().restore(question);
      consent = co_await asker_->ask(question, withdrawn);
    } else {
      errors_.line(fmt::format("Denied, as there is no terminal to ask at: {}. Run this at a "
                               "terminal, or allow it in the settings.",
                               session::textOf(question["title"])),
                   Style::yellow);
    }
    session_->recorder().respond(question["approvalId"].text(), std::move(consent));
  }

  int report(const Json& ending) {
    const std::string& reason = ending["reason"].text();
    if (reason == "cancelled") errors_.line("Cancelled.", Style::yellow);
    if (ending.contains("error")) {
      errors_.line("lockstep: " + session::textOf(ending["error"]["message"]), Style::red);
    }
    errors_.line(
        fmt::format("Session {0}. To go on: lockstep run --resume {0} PROMPT", session_->id()),
        Style::dim);
    if (reason == "completed") return 0;
    return reason == "cancelled" ? exitCancelled : 1;
  }

  const std::vector<int> stopSignals_ = {SIGINT, SIGTERM, SIGHUP};
  RunOptions options_;
  Terminal out_{stdout};
  Terminal errors_{stderr};
  TurnView view_{out_, errors_};
  std::unique_ptr<Asker> asker_ = Asker::open(errors_);
  session::Host host_;
  std::shared_ptr<session::Session> session_;
  std::map<std::string, std::stop_source> questions_;
  async::Mutex asking_;
  async::TaskGroup chores_;
  async::Deferred<Json> ending_;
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
