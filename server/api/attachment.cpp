#include "server/api/attachment.hpp"

#include <fmt/format.h>

#include "base/scope_exit.hpp"
#include "server/api/draft_process.hpp"
#include "server/api/follower.hpp"
#include "server/events/session.hpp"
#include "server/events/turn.hpp"

namespace lockstep::api {
namespace {

/// For the holder of a lock to be found: it may be just opening the session, or just closing it.
constexpr std::chrono::seconds absentHolderPatience{1};
constexpr std::chrono::seconds silentHolderPatience{10};
constexpr std::chrono::seconds takeoverPatience{60};
constexpr int mostFailedStarts = 3;
constexpr std::chrono::seconds probeInterval{1};
constexpr std::chrono::seconds probePatience{3};

/// The end of a sentence that says how to get at a session. A draft cannot be forked.
std::string orFork(const std::string& sessionId, bool isDraft) {
  return isDraft ? "." : fmt::format(", or go on with a copy from `lockstep fork {}`.", sessionId);
}

}  // namespace

Attachment::Attachment(std::string sessionId, session::Sessions& sessions,
                       remote::Directory& directory, async::TaskGroup& feeds)
    : sessionId_(std::move(sessionId)), sessions_(sessions), directory_(directory), feeds_(feeds) {}

Task<> Attachment::run() {
  try {
    while (true) {
      const std::shared_ptr<remote::Link> link = co_await findHolder();
      if (!link) break;
      co_await link->untilClosed(leaving_.get_token());
      if (departing_) throw Cancelled();
      if (deleted_)
        throw Failure(Fault::notFound, fmt::format("Session {} has been deleted.", sessionId_));
      sendPromptsAgain();
    }
  } catch (const Failure& failure) {
    failure_ = failure;
  } catch (const std::exception& error) {
    failure_.emplace(Fault::ioError, error.what());
  }
  if (const std::shared_ptr<remote::Link> link = std::exchange(link_, nullptr))
    link->peer().close();
  ended_ = true;
  changed_.notify();
}

Task<std::shared_ptr<remote::Link>> Attachment::findHolder() {
  using namespace std::chrono_literals;
  const std::stop_token stop = leaving_.get_token();
  const auto began = std::chrono::steady_clock::now();
  const Json params{{"sessionId", sessionId_}};
  const remote::Directory::Taker take = [this](const auto& link, const Json& answer) {
    adopt(link, answer);
    return true;
  };
  link_.reset();
  std::optional<DraftProcess> started;
  int failedStarts = 0;
  // The first rounds are short, so that a stalled window which is not the holder delays little.
  for (std::chrono::milliseconds round = 50ms;; round = std::min(2 * round, 3200ms)) {
    async::throwIfCancelled(stop);
    try {
      isDraft_ = sessions_.needsOwnProcess(sessionId_);
      if (!isDraft_) {
        co_await sessions_.open(sessionId_);
        co_return nullptr;
      }
      DraftProcess process(sessions_.project(), sessionId_);
      co_await process.open(std::nullopt, stop);
      started.emplace(std::move(process));
    } catch (const Failure& failure) {
      // A draft's process that was killed once may be killed again as it starts.
      const bool triesAgain = isDraft_ && attached() && failure.fault() == Fault::ioError &&
                              ++failedStarts < mostFailedStarts;
      if (failure.fault() != Fault::conflict && !triesAgain) throw;
    }
    const bool allAnswered = co_await directory_.askAll("window/attach", params, round, take, stop);
    if (link_) co_return link_;
    // A draft's process may take long to start, or to end its commands.
    auto patience = allAnswered && !isDraft_ ? absentHolderPatience : silentHolderPatience;
    if (attached()) patience = takeoverPatience;
    if (std::chrono::steady_clock::now() - began > patience) {
      throw Failure(
          Fault::conflict,
          fmt::format("Session {} is locked: the Lockstep that has it open {}{}", sessionId_,
                      allAnswered ? "cannot be reached, as it works in another folder or "
                                    "container, runs under other seccomp filters, or is an "
                                    "older release. Close it there"
                                  : "is not answering, and may be suspended. Resume it",
                      orFork(sessionId_, isDraft_)));
    }
    if (allAnswered) co_await async::sleep(round / 10, stop);
  }
}

void Attachment::adopt(const std::shared_ptr<remote::Link>& link, const Json& answer) {
  status = {answer["lastSeq"].integer(), events::decode<config::Mode>(answer["mode"]),
            answer["busy"].boolean(), JsonReader(answer)["model"].optionalText(),
            config::effortNamed(answer["effort"].text())};
  link_ = link;
  holderName_ = link->name();
  protocol::Peer& peer = link->peer();
  peer.onNotification("window/item", [this](const JsonReader& item) {
    const auto follower = followers_.find(item["id"].integer());
    if (follower != followers_.end()) follower->second->receive(item.json());
  });
  peer.onNotification("window/released", [this](const JsonReader&) { released_ = link_; });
  peer.onNotification("window/deleted", [this](const JsonReader&) { deleted_ = true; });
  onHolder(link, isDraft_);
  changed_.notify();
}

void Attachment::noteTurn(const std::string& turnId) {
  latestTurnId_ = turnId;
  std::erase_if(queuedPrompts_, [&](const Json& one) { return one["turnId"].text() == turnId; });
}

void Attachment::keepPrompt(Json params, const std::string& turnId) {
  if (turnId.empty() || turnId == latestTurnId_) return;
  params.set("turnId", turnId);
  queuedPrompts_.push_back(std::move(params));
}

void Attachment::sendPromptsAgain() {
  for (Json& prompt : std::exchange(queuedPrompts_, {})) sendAgain(std::move(prompt));
}

void Attachment::note(const events::Event& event) {
  if (!event.turnId.empty()) noteTurn(event.turnId);
  if (event.seq <= status.lastSeq) return;
  status.lastSeq = event.seq;
  if (const auto options = event.as<events::SessionConfigured>()) {
    status.mode = options->mode;
    status.model = options->model;
    status.effort = options->effort;
  }
  if (event.is<events::TurnStarted>()) status.busy = true;
  if (event.is<events::TurnFinished>()) status.busy = false;
}

Task<> Attachment::leave() {
  if (const std::shared_ptr<remote::Link> link = link_; isDraft_ && link && link->alive()) {
    departing_ = true;
    try {
      co_await link->askWithin(silentHolderPatience, "window/leave", Json(), std::stop_token());
    } catch (const Failure& failure) {
      // The connection ends with the session.
      if (failure.fault() != Fault::ioError) throw;
    }
  }
  leaving_.request_stop();
  while (!ended_) co_await changed_.wait();
  co_await finish();
}

Task<std::shared_ptr<remote::Link>> Attachment::holder(std::stop_token stop) {
  while (!ended_ && !(link_ && link_->alive())) co_await changed_.wait(stop);
  if (failure_) throw Failure(*failure_);
  co_return link_;
}

Task<Json> Attachment::forward(remote::Link& link, const Json& request, std::stop_token stop) {
  ++unanswered_;
  const ScopeExit answered([this] {
    if (--unanswered_ == 0) probeTimer_.cancel();
  });
  probeSoon();
  co_return co_await link.ask("window/call", request, stop);
}

void Attachment::probeSoon() {
  if (unanswered_ == 0 || probing_ || probeTimer_.pending()) return;
  probeTimer_.start(probeInterval, [this] {
    if (link_ && link_->alive()) link_->spawn(probe(shared_from_this(), *link_));
  });
}

/// A call may rightly take long, so the holder is judged by a question that never does.
Task<> Attachment::probe(std::shared_ptr<Attachment> /*self*/, remote::Link& link) {
  probing_ = true;
  const ScopeExit done([this] {
    probing_ = false;
    probeSoon();
  });
  if (link.stalled()) co_return;  // That has been said.
  try {
    const std::optional<Json> answer =
        co_await link.askWithin(probePatience, "window/sessions", Json(), std::stop_token());
    if (answer) co_return;
  } catch (const Failure&) {
    co_return;  // It has gone, and another window takes over.
  }
  const Json item = Json::object().set(
      "warning",
      fmt::format("The window that holds this session is not answering, and may be suspended. "
                  "What you send waits for it. Resume it{}",
                  orFork(sessionId_, isDraft_)));
  const auto followers = followers_;
  for (const auto& [id, follower] : followers) {
    if (followers_.contains(id)) follower->receive(item);
  }
}

Task<std::optional<Json>> Attachment::call(std::string method, Json params, std::stop_token stop) {
  Json request{{"method", method}};
  request.set("params", std::move(params));
  const bool repeatable = method == "session/load" || method == promptAgain;
  while (true) {
    const std::shared_ptr<remote::Link> link = co_await holder(stop);
    if (!link) co_return std::nullopt;
    Json answer;
    try {
      answer = co_await forward(*link, request, stop);
    } catch (const Failure& failure) {
      if (failure.fault() != Fault::ioError || !link->peer().closed()) throw;
      if (released_.lock() != link && !repeatable && !leaving_.stop_requested()) {
        throw Failure(Fault::interrupted,
                      fmt::format("The window that held this session stopped before it answered "
                                  "{}. See what was done, then try again.",
                                  method));
      }
    }
    if (answer.contains("result")) {
      if (method == "session/prompt" || method == promptAgain) {
        keepPrompt(std::move(request.edit("params")), answer["result"]["turnId"].text());
        if (link->peer().closed() && !deleted_ && !leaving_.stop_requested()) sendPromptsAgain();
      }
      co_return std::optional<Json>(std::move(answer.edit("result")));
    }
    // The holder was closing the session, and began nothing.
    co_await link->untilClosed(stop);
  }
}

std::shared_ptr<Follower> Attachment::follow(int64_t afterSeq, Subscriber& subscriber) {
  auto follower = std::make_shared<Follower>(shared_from_this(), afterSeq, subscriber);
  following_.spawn(follower->run(follower));
  return follower;
}

}  // namespace lockstep::api
