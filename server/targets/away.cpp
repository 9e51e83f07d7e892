#include "server/targets/away.hpp"

#include <fmt/format.h>

#include "base/async/scope.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "server/drafts/record.hpp"
#include "server/events/delta.hpp"
#include "server/events/draft_merge.hpp"
#include "server/targets/copy.hpp"
#include "server/targets/incoming.hpp"
#include "server/targets/outgoing.hpp"
#include "server/targets/untrusted.hpp"
#include "server/targets/wire.hpp"

namespace lockstep::targets {
namespace {

using journal::Journal;

constexpr std::chrono::seconds timeToStop{10};

/// Turns start and finish at home, and so does all that is not the agent's work, such as a merge.
/// For the work itself the log is lent to a worker, whose lines are checked and appended as they
/// come, each after the files that it changes. So a lost copy takes nothing that was logged.
class Away final : public session::Elsewhere {
 public:
  Away(session::Recorder& session, std::string target)
      : session_(session), target_(std::move(target)) {
    session_.divert = [this](const Journal::Prepared& event) { return passOn(event); };
  }

  Task<Json> perform(session::Work work, std::stop_token stop) override {
    idle_.cancel();
    const ScopeExit waitForMore([this] {
      if (copy_) idle_.start(copy_->target().idleTimeout, [this] { retire(); });
    });
    const Target target = Target::named(session_.settings(), target_);
    requireNoGuards();
    if (copy_ && !isFit(target)) retire();
    std::exception_ptr failure;
    try {
      if (!copy_) co_await makeCopy(target, stop);
      Json result;
      // A prompt may have come just too late for the worker.
      do {
        result = co_await lend(work, stop);
      } while (prompted_ && !stop.stop_requested());
      co_return result;
    } catch (const std::exception&) {
      if (ready_ && copy_->connected()) throw;
      failure = std::current_exception();
    }
    const std::shared_ptr<Copy> copy = std::move(copy_);
    ready_ = false;
    const std::string why = co_await copy->end();
    async::throwIfCancelled(stop);
    if (why.empty()) std::rethrow_exception(failure);
    throw Failure(Fault::interrupted,
                  fmt::format("The copy on {} is gone. {} The draft has all that was logged, and "
                              "its next turn makes a new copy.",
                              target_, why));
  }

  bool hasLog() const override { return lent_; }
  bool awaitsUser() const override { return !openQuestions_.empty(); }

  Task<> respond(std::string approvalId, call::Consent consent) override {
    Json params{{"approvalId", std::move(approvalId)},
                {"decision", events::nameOf(consent.answer)},
                {"reason", std::move(consent.reason)},
                {"hunks", consent.hunks}};
    return forward("copy/respond", std::move(params));
  }

  Task<> answer(std::string questionId, std::optional<std::string> answer) override {
    return forward("copy/answer", {{"questionId", std::move(questionId)}, {"answer", answer}});
  }

  review::ChangesByPath thoseThatCameHome(review::ChangesByPath logged) const override {
    return changesThatArrived(std::move(logged), root_);
  }

  Task<review::EvidenceResult> evidence() override { return evidenceByLog(session_); }

  Task<> close() override {
    idle_.cancel();
    if (copy_) retire();
    co_await ending_.join();
    co_await home_.close();
  }

 private:
  void requireNoGuards() const {
    if (!session_.project().extensions().hooksCalls()) return;
    throw Failure(Fault::unsupported,
                  "An extension checks tool calls here, and extensions do not run on a target. Use "
                  "a draft on this machine, or limit the extension's `hooks` to `before_turn`.");
  }

  /// Files that changed at home, by an undo or by catching up, reach the target in a new copy.
  bool isFit(const Target& target) const {
    return copy_->connected() && copy_->target() == target && copy_->age() < target.deadline / 2 &&
           session_.log().lastSeqOf(events::FilesChanged::type) <= sharedSeq_ &&
           session_.log().lastSeqOf(events::DraftCaughtUp::type) <= sharedSeq_;
  }

  void retire() {
    ready_ = false;
    ending_.spawn(endCopy(std::move(copy_)));
  }

  static Task<> endCopy(std::shared_ptr<Copy> copy) { co_await copy->end(); }

  /// A question and not an approval, since no call is under way and no mode or rule may answer it.
  Task<far::CopyAnswer> offerLockstep(std::string question, std::stop_token stop) {
    if (!session_.canAskUser()) co_return far::CopyAnswer::nobodyToAsk;
    const events::QuestionAsked asked{.question = std::move(question),
                                      .options = {"Copy", "Cancel"},
                                      .source = std::string(events::QuestionAsked::ownSource)};
    const events::QuestionResolved resolved = co_await session_.askUser(asked, stop);
    const std::string word = asciiLower(trim(resolved.answer.value_or("")));
    const bool agreed = word == "copy" || word == "yes" || word == "y";
    co_return agreed ? far::CopyAnswer::agreed : far::CopyAnswer::declined;
  }

  Task<> makeCopy(const Target& target, std::stop_token stop) {
    copy_ = std::make_shared<Copy>(home_, target);
    sharedSeq_ = 0;
    const Pod::Progress tell = [this](const std::string& message) {
      session_.notice(call::Level::info, message);
    };
    tell(fmt::format("Making a copy on {}.", target_));
    const far::OfferCopy offer = std::bind_front(&Away::offerLockstep, this);
    co_await copy_->connect(tell, offer, stop);

    Json params{{"name", session_.view().root().filename().string()},
                {"sessionId", session_.id()},
                {"pod", target.cluster.has_value()},
                {"allowances", session_.settings().sources.allowances}};
    const Json started = co_await copy_->ask("copy/start", std::move(params), stop);
    Outgoing::Send send = [&](Json files) {
      return copy_->ask("copy/files", std::move(files), stop);
    };
    Outgoing outgoing(session_, std::move(send));
    co_await outgoing.sendBase(stop);
    if (!target.setupCommands.empty()) tell("Running the target's set-up commands.");
    // They get the network unasked, so they must not run anything that the agent has written.
    params = Json{{"commands", target.setupCommands}};
    co_await copy_->ask("copy/prepare", std::move(params), stop);
    co_await outgoing.sendChanges();
    tell(fmt::format("The copy on {} is ready. {} {}", target_, outgoing.summary(),
                     firstLine(started.text(), 1000)));
    ready_ = true;
  }

  /// Ends with no wait after the last line, so that the two logs are then the same.
  Task<> shareLog(std::stop_token stop) {
    const journal::Log& log = session_.log();
    while (sharedSeq_ < log.lastSeq()) {
      co_await copy_->drained(stop);
      const journal::Entry entry = log.readEntry(log.line(++sharedSeq_));
      copy_->tell("copy/line", encodeLine(log, events::Event::decode(entry.event), entry.hash));
    }
  }

  Task<Json> lend(const session::Work& work, std::stop_token stop) {
    copy_->beginTurn();
    co_await shareLog(stop);
    async::throwIfCancelled(stop);
    lent_ = true;
    prompted_ = false;
    const ScopeExit release([this] { lent_ = false; });
    Json params{{"kind", static_cast<int>(work.kind)},
                {"name", work.name},
                {"arguments", work.arguments},
                {"turnId", session_.turnId()},
                {"questions", session_.canAskUser()}};
    session_.redactor().redact(params);
    std::optional<Json> result;
    std::exception_ptr error;
    const auto ask = [&]() -> Task<> {
      try {
        result = co_await copy_->ask("copy/work", std::move(params));
      } catch (const Failure&) {
        error = std::current_exception();
      }
      copy_->arrived.notify();
    };
    async::TaskGroup asking;
    asking.spawn(ask());

    async::Timer patience;
    int extensions = 0;
    std::function<void()> giveUp = [&] {
      // On a slow link, the last command's files may still be on their way.
      if (fetching_ && ++extensions < 12) return patience.start(timeToStop, giveUp);
      copy_->drop("It did not stop.");
    };
    const auto cancel = [&] {
      copy_->tell("copy/cancel", Json::object());
      patience.start(timeToStop, giveUp);
    };
    const std::stop_callback onStop(stop, cancel);
    const std::function<bool()> answered = [&] { return result || error; };
    std::exception_ptr refusal = co_await follow(answered);
    co_await asking.join();
    takeBack();
    if (refusal || error) std::rethrow_exception(refusal ? refusal : error);
    co_return std::move(result).value_or(Json());
  }

  /// Takes what the worker sends until it has answered. Returns what made this hang up, if any.
  Task<std::exception_ptr> follow(const std::function<bool()>& answered) {
    try {
      while (!answered() || !copy_->items.empty()) {
        if (copy_->items.empty()) {
          co_await copy_->arrived.wait();
          continue;
        }
        Copy::Item item = std::move(copy_->items.front());
        copy_->items.pop_front();
        if (item.isLine) {
          co_await takeLine(std::move(item.params));
        } else {
          const auto delta = events::decode<events::Delta>(item.params);
          session_.stream(delta.kind, delta.text, delta.callId);
        }
      }
    } catch (const std::exception& error) {
      const auto* failure = dynamic_cast<const Failure*>(&error);
      const bool refused = failure != nullptr && failure->fault() == Fault::denied;
      copy_->drop(refused
                      ? fmt::format("It was cut off, since it cannot be trusted. {}", error.what())
                      : error.what());
      co_return std::current_exception();
    }
    co_return nullptr;
  }

  Task<> takeLine(Json line) {
    events::Event event = events::Event::fromJson(std::move(line.edit("event")));
    requireInTurn(event, session_.turnId());
    const auto prepare = [&] { return session_.prepareAsItIs(std::move(event)); };
    const bool large = events::isLarge(event.data);
    Journal::Prepared next = co_await async::offloadIf(large, prepare);
    const bool ours = !passedOn_.empty() && passedOn_.front().event.type == next.event.type &&
                      passedOn_.front().event.data.dump() == next.event.data.dump();
    if (!ours) requireOwnWork(next.event, session_.id());
    const std::string& hash = line["hash"].text();
    session_.requireNext(next.event, hash);
    if (ours) {
      next.written = std::move(passedOn_.front().written);
      passedOn_.pop_front();
    } else if (const auto changed = next.event.as<events::FilesChanged>()) {
      const Fetch fetch = [this](Json wanted) {
        return copy_->ask("copy/read", std::move(wanted));
      };
      fetching_ = true;
      const ScopeExit fetched([this] { fetching_ = false; });
      co_await bringHome(session_, *changed, fetch);
    }
    noteQuestions(next.event);
    session_.adopt(std::move(next), hash);
    ++sharedSeq_;
  }

  void noteQuestions(const events::Event& event) {
    const std::string id = event.data["approvalId"].text() + event.data["questionId"].text();
    if (event.is<events::ApprovalRequested>() || event.is<events::QuestionAsked>())
      openQuestions_.insert(id);
    if (event.is<events::ApprovalResolved>() || event.is<events::QuestionResolved>())
      openQuestions_.erase(id);
  }

  /// While the worker writes the log, home's own events go in by way of it.
  bool passOn(const Journal::Prepared& prepared) {
    if (!lent_) return false;
    passedOn_.push_back(prepared);
    copy_->tell("copy/record", encodeLine(session_.log(), prepared.event, ""));
    return true;
  }

  void takeBack() {
    lent_ = false;
    openQuestions_.clear();
    for (Journal::Prepared& late : std::exchange(passedOn_, {})) {
      prompted_ = prompted_ || late.event.is<events::UserMessage>();
      session_.recordPrepared(std::move(late));
    }
  }

  Task<> forward(std::string method, Json params) {
    session_.redactor().redact(params);
    const std::shared_ptr<Copy> copy = copy_;
    co_await copy->ask(std::move(method), std::move(params));
  }

  session::Recorder& session_;
  std::string target_;
  const Path root_ = session_.view().root();
  far::Home home_{session_.project().paths(), session_.settings(),
                  session_.view().files.untrusted()};
  std::shared_ptr<Copy> copy_;
  /// The copy has all of its files.
  bool ready_ = false;
  /// The worker's log ends here.
  int64_t sharedSeq_ = 0;
  bool lent_ = false;
  /// Home's events that the worker has yet to send back as lines.
  std::deque<Journal::Prepared> passedOn_;
  bool prompted_ = false;
  bool fetching_ = false;
  std::set<std::string> openQuestions_;
  async::Timer idle_;
  async::TaskGroup ending_;
};

}  // namespace

void sendAwayIfTargeted(session::Session& session) {
  session::Recorder& recorder = session.recorder();
  if (recorder.project().heldDraft().sessionId != session.id()) return;
  const drafts::Record record = drafts::Record::read(drafts::folderOf(recorder.folder()));
  if (record.status.target) session.sendTo(std::make_unique<Away>(recorder, *record.status.target));
}

}  // namespace lockstep::targets
