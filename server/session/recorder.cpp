#include "server/session/recorder.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "server/call/hooks.hpp"
#include "server/config/decode.hpp"
#include "server/config/team.hpp"
#include "server/secrets/redactor.hpp"

namespace lockstep::session {
namespace {

using Room = journal::Journal::Room;

std::string_view levelName(call::Level level) {
  if (level == call::Level::info) return "info";
  return level == call::Level::warning ? "warning" : "error";
}

const std::string& answerName(call::Answer answer) {
  return answerNames().at(static_cast<size_t>(answer));
}

Json requestedData(const std::string& approvalId, const call::Question& question) {
  Json data{{"approvalId", approvalId}, {"callId", question.callId}, {"title", question.title}};
  for (const call::Question::Choice& choice : question.choices) {
    data.edit("choices").push({{"decision", answerName(choice.answer)}, {"label", choice.label}});
  }
  for (const auto& [key, value] : question.details.members()) data.set(key, value);
  return data;
}

/// Holds an answer to what the question offered.
void fitToQuestion(call::Consent& consent, const call::Question& question) {
  const bool offered = std::any_of(
      question.choices.begin(), question.choices.end(),
      [&](const call::Question::Choice& choice) { return choice.answer == consent.answer; });
  // Nothing is remembered that the user was not shown.
  if (consent.allowed() && !offered) consent.answer = call::Answer::allow;
  if (!consent.allowed()) consent.hunks.reset();
  if (!consent.hunks) return;
  const Json::Array& hunks = question.details["hunks"].items();
  for (const std::string& id : *consent.hunks) {
    if (std::none_of(hunks.begin(), hunks.end(), [&](const Json& h) { return h["id"] == id; })) {
      throw Failure(Fault::invalidArguments,
                    fmt::format("\"{}\" is not a hunk of this approval, which is still open. Give "
                                "ids from its `hunks`.",
                                firstLine(id, 80)));
    }
  }
  if (hunks.empty()) consent.hunks.reset();
}

}  // namespace

const std::vector<std::string>& answerNames() {
  static const std::vector<std::string> names = {"allow", "allowSession", "allowAlways", "deny"};
  return names;
}

Recorder::Recorder(Project& project, Listener& listener, Path folder,
                   std::unique_ptr<journal::Journal> journal)
    : project_(project),
      listener_(listener),
      folder_(std::move(folder)),
      id_(folder_.filename()),
      journal_(std::move(journal)),
      feed_(id_, listener),
      mode_(project.settings().mode),
      model_(project.settings().model) {
  const int64_t configured = log().lastSeqOf("session.configured");
  if (configured == 0) return;
  const Json options = log().readEvent(log().line(configured)).data;
  mode_ = config::capMode(project.settings().team, config::modeNamed(options["mode"].text()));
  if (options["model"].isString()) model_ = options["model"].text();
  title_ = options["title"].text();
}

void Recorder::configure(const Options& options) {
  const config::Mode mode = options.mode.value_or(mode_);
  const std::optional<std::string> model = options.model ? options.model : model_;
  const std::string title = options.title.value_or(title_);
  record("session.configured",
         {{"mode", config::modeName(mode)}, {"model", model}, {"title", title}});
  mode_ = mode;
  model_ = model;
  title_ = title;
}

void Recorder::append(std::string_view type, Json data, Room room) {
  events::Event event{.type = std::string(type), .turnId = turnId_, .data = std::move(data)};
  project_.redactor().redact(event.data);
  journal::Entry entry = journal_->append(event, room);
  project_.hooks().onEvent(*this, event);
  feed_.addEvent(std::move(event), std::move(entry));
}

void Recorder::record(std::string_view type, Json data) {
  append(type, std::move(data), Room::ordinary);
}

void Recorder::recordClosing(std::string_view type, Json data) {
  append(type, std::move(data), Room::reserve);
}

void Recorder::notice(call::Level level, std::string_view message) {
  try {
    record("notice", {{"level", levelName(level)}, {"message", message}});
  } catch (const Failure&) {
    // Not fmt::print, which throws when standard error is on the same full disk.
    const std::string text = printable(project_.redactor().redacted(std::string(message)));
    std::fprintf(stderr, "lockstep: %s\n", text.c_str());
  }
}

void Recorder::stream(call::DeltaKind kind, std::string_view text, const std::string& callId) {
  if (kind == call::DeltaKind::output && project_.hooks().filtersResults()) return;
  feed_.addDelta(kind, text, callId);
}

Task<> Recorder::replay(std::vector<std::string> types,
                        std::function<void(const events::Event&)> visit) {
  const std::vector<journal::Line> lines = log().linesAfter(0, types);
  if (lines.empty()) co_return;
  co_await async::offload([&] {
    for (const journal::Line& line : lines) visit(log().readEvent(line));
  });
}

void Recorder::startTurn(std::string turnId) {
  turnId_ = std::move(turnId);
  record("turn.started", Json::object());
}

Task<> Recorder::finishTurn(Json data) {
  const std::string turnId = turnId_;
  feed_.pause();
  std::optional<std::string> lost;
  try {
    const ScopeExit leave([this] { turnId_.clear(); });
    recordClosing("turn.finished", std::move(data));
  } catch (const Failure& failure) {
    lost = failure.what();
  }
  try {
    co_await sync();
  } catch (const Failure& failure) {
    notice(call::Level::error,
           fmt::format("{}. This turn may not survive a power cut.", failure.what()));
  }
  feed_.resume();
  if (lost) listener_.onLogLost(id_, turnId, *lost);
}

Task<call::Consent> Recorder::ask(call::Question question, std::stop_token stop) {
  async::throwIfCancelled(stop);
  const std::string approvalId = fmt::format("approval-{}", log().lastSeq() + 1);
  async::Deferred<call::Consent> consent;
  questions_[approvalId] = {&question, &consent};
  const ScopeExit close([&] { questions_.erase(approvalId); });
  record("approval.requested", requestedData(approvalId, question));
  // At once, so that an answer that is already on its way finds nothing to answer.
  const auto withdraw = [&] { questions_.erase(approvalId); };
  const std::stop_callback onStop(stop, withdraw);
  try {
    co_return co_await consent.take(stop);
  } catch (const Cancelled&) {
    recordClosing("approval.resolved", {{"approvalId", approvalId}, {"decision", "cancelled"}});
    throw;
  }
}

void Recorder::respond(const std::string& approvalId, call::Consent consent) {
  const auto open = questions_.find(approvalId);
  if (open == questions_.end()) {
    throw Failure(Fault::notFound,
                  fmt::format("Approval \"{}\" is not pending: it was answered or withdrawn.",
                              firstLine(approvalId, 80)));
  }
  const auto [question, waiting] = open->second;
  fitToQuestion(consent, *question);
  consent.asked = true;
  Json data{{"approvalId", approvalId}, {"decision", answerName(consent.answer)}};
  if (!consent.reason.empty()) data.set("reason", consent.reason);
  data.setIfPresent("hunks", consent.hunks);
  recordClosing("approval.resolved", std::move(data));
  questions_.erase(approvalId);
  waiting->set(std::move(consent));
}

Task<policy::Grants*> Recorder::grants() {
  if (!grants_) {
    policy::Grants loaded(project_.paths().workspaceState(project_.root()) / "grants.json");
    const std::vector<std::string> types = {"grant.added"};
    const auto restore = [&](const events::Event& event) {
      // A fork copies these events, but is another session. Lasting grants are in their own file.
      if (event.data["sessionId"] != id_) return;
      loaded.addForSession(JsonReader(event.data)["grants"].optionalTexts());
    };
    co_await replay(types, restore);
    if (!grants_) grants_ = std::move(loaded);
  }
  co_return &*grants_;
}

Task<> Recorder::remember(std::vector<std::string> grants, call::Answer answer) {
  policy::Grants* kept = co_await this->grants();
  if (answer == call::Answer::allowSession) {
    record("grant.added", {{"grants", grants}, {"sessionId", id_}});
    kept->addForSession(grants);
  } else if (answer == call::Answer::allowAlways) {
    record("grant.added", {{"grants", grants}});
    try {
      co_await async::offload([&] { kept->addForGood(grants); });
    } catch (const Failure& failure) {
      notice(call::Level::warning, fmt::format("Allowed this once only. {}", failure.what()));
    }
  }
}

}  // namespace lockstep::session
