#include "server/api/subagents.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "server/agent/spending.hpp"
#include "server/api/draft_merging.hpp"
#include "server/api/subagent_turn.hpp"
#include "server/config/decode.hpp"

namespace lockstep::api {
namespace {

constexpr size_t subagentTitleBytes = 80;

std::string_view providerOf(std::string_view model) { return model.substr(0, model.find('/')); }

Task<> nothingToUndo() { co_return; }

Task<> cancelParent(std::shared_ptr<session::Session> parent) { co_await parent->cancel(); }

}  // namespace

struct Subagents::Detached {
  bool abandoned = false;
  bool done = false;
  std::exception_ptr error;
  async::Condition ended;
};

/// A merge or a discard, after which the parent's log is linked to the longer log of the child.
class Subagents::Finishing final : public call::Action {
 public:
  Finishing(const call::Call& call, Path folder, std::unique_ptr<call::Action> inner,
            std::shared_ptr<void> held)
      : call_(call), folder_(std::move(folder)), held_(std::move(held)), inner_(std::move(inner)) {
    intent = inner_->intent;
  }

  Task<call::Result> execute(const call::Consent& consent) override {
    call::Result result = co_await inner_->execute(consent);
    const events::LogLink end = co_await async::offload([&] { return session::endOfLog(folder_); });
    call_.session.recordClosing(events::SubagentLinked{call_.id, folder_.filename(), end});
    co_return result;
  }

 private:
  const call::Call& call_;
  Path folder_;
  std::shared_ptr<void> held_;
  std::unique_ptr<call::Action> inner_;
};

class Subagents::Discarding final : public call::Action {
 public:
  Discarding(Subagents& owner, const call::Call& call, std::string sessionId)
      : owner_(owner), call_(call), sessionId_(std::move(sessionId)) {
    intent.effect = policy::Effect::edit;
    intent.title = "Discard the draft " + sessionId_;
  }

  Task<call::Result> execute(const call::Consent& /*consent*/) override {
    Task<> discard = owner_.request("draft/discard", sessionId_, owner_.hold(sessionId_));
    co_await owner_.awaitDetached(std::move(discard), nothingToUndo(), call_.stop);
    co_return call::Result(Json::object().set("message", "The draft is discarded."));
  }

 private:
  Subagents& owner_;
  const call::Call& call_;
  std::string sessionId_;
};

Subagents::Subagents(Host& host, session::Sessions& sessions, Windows& windows,
                     const std::map<std::string, Method>& methods)
    : host_(host), sessions_(sessions), windows_(windows), methods_(methods) {
  sessions.project().offerSubagents(*this);
}

size_t Subagents::limit() const {
  const Json& given = sessions_.project().settings().values["maxSubagents"];
  return static_cast<size_t>(given.integer(config::defaultMaxSubagents));
}

std::shared_ptr<session::Session> Subagents::parentOf(const call::Call& call) const {
  if (auto parent = sessions_.find(call.session.id())) return parent;
  throw Cancelled();  // It is closing.
}

std::optional<std::string> Subagents::checkModel(const call::Call& call, const std::string& model) {
  session::Project& project = sessions_.project();
  const std::string name = project.models().resolve(model).name;
  const std::string provider(providerOf(name));
  const config::Settings& settings = project.settings();
  if (settings.providers.contains(provider) ||
      provider == providerOf(settings.model.value_or("")) ||
      provider == providerOf(parentOf(call)->recorder().model().value_or(""))) {
    return std::nullopt;
  }
  // A key in the environment is no consent to send the project there.
  return fmt::format("It would use {}, of a provider that your settings do not name.", name);
}

Task<> Subagents::awaitPlace(const call::Call& call) {
  const auto mustWait = [&] {
    const auto isSibling = [&](const call::Call* other) {
      return &other->session == &call.session;
    };
    const auto ahead = std::count_if(calls_.begin(), std::ranges::find(calls_, &call), isSibling);
    return static_cast<size_t>(ahead) >= std::max<size_t>(limit(), 1);
  };
  if (!mustWait()) co_return;
  call.session.stream(events::DeltaKind::output, "Waiting for another sub-agent to end\n", call.id);
  while (mustWait()) co_await callEnded_.wait(call.stop);
}

std::shared_ptr<void> Subagents::hold(const std::string& sessionId) {
  windows_.holdForParent(sessionId);
  return {nullptr, [this, sessionId](void* /*nothing*/) {
            background_.spawn(windows_.releaseFromParent(sessionId));
          }};
}

Task<> Subagents::runDetached(Task<> work, Task<> ifAbandoned, std::shared_ptr<Detached> state) {
  try {
    co_await work;
  } catch (...) {
    state->error = std::current_exception();
  }
  state->done = true;
  state->ended.notify();
  if (state->abandoned && !state->error) co_await ifAbandoned;
}

Task<> Subagents::awaitDetached(Task<> work, Task<> ifAbandoned, std::stop_token stop) {
  const auto state = std::make_shared<Detached>();
  background_.spawn(runDetached(std::move(work), std::move(ifAbandoned), state));
  try {
    while (!state->done) co_await state->ended.wait(stop);
  } catch (const Cancelled&) {
    state->abandoned = true;
    if (!state->done) throw;
  }
  if (state->error) std::rethrow_exception(state->error);
}

Task<> Subagents::create(Options options, std::shared_ptr<void> /*held*/) {
  co_await host_.create(std::move(options));
}

Task<> Subagents::request(std::string method, std::string sessionId,
                          std::shared_ptr<void> /*held*/) {
  const Json params{{"sessionId", sessionId}};
  const JsonReader reader(params, "params");
  co_await methods_.at(method)(reader, std::stop_token());
}

Task<Subagents::Report> Subagents::run(const call::Call& call, Assignment assignment) {
  const std::shared_ptr<session::Session> session = parentOf(call);
  session::Recorder& parent = session->recorder();
  const auto place = calls_.insert(calls_.end(), &call);
  const ScopeExit leave([&] {
    calls_.erase(place);
    callEnded_.notify();
  });
  co_await awaitPlace(call);
  async::throwIfCancelled(call.stop);
  agent::requireBudget(parent);

  events::SubagentStarted child{
      .callId = call.id,
      .sessionId = journal::newSessionId(),
      .title = firstLine(trim(parent.redactor().redacted(assignment.prompt)), subagentTitleBytes),
      .draft = assignment.draft,
      .model = assignment.model ? assignment.model : parent.model()};
  Options options{.mode = child.draft ? parent.mode() : config::Mode::plan,
                  .model = child.model,
                  .title = child.title,
                  .effort = parent.effort(),
                  .draft = child.draft,
                  .subagent = Options::Subagent{child.sessionId, parent.id()}};
  const std::shared_ptr<void> held = hold(child.sessionId);
  Task<> opening = create(std::move(options), held);
  Task<> removing = request("session/delete", child.sessionId, held);
  co_await awaitDetached(std::move(opening), std::move(removing), call.stop);

  SubagentTurn turn(host_, windows_, sessions_, parent, std::move(child));
  co_return co_await turn.run(std::move(assignment.prompt), call.stop);
}

Task<> Subagents::cancelParents() {
  std::set<std::string> ids;
  for (const call::Call* call : calls_) ids.insert(call->session.id());
  async::TaskGroup cancelling;
  for (const std::string& id : ids) {
    if (auto parent = sessions_.find(id)) cancelling.spawn(cancelParent(std::move(parent)));
  }
  co_await cancelling.join();
}

Task<> Subagents::requireOwnDraft(const call::Call& call, std::string sessionId) {
  std::vector<std::string> started;
  std::function<void(const events::Event&)> visit = [&](const events::Event& event) {
    const auto child = events::decode<events::SubagentStarted>(event.data);
    if (child.draft) started.push_back(child.sessionId);
  };
  std::vector<std::string> types = events::typesOf<events::SubagentStarted>();
  co_await call.session.replay(std::move(types), std::move(visit));
  const config::Paths paths = sessions_.project().paths();
  const std::string& parentId = call.session.id();
  // A fork's log also names the sub-agents of its original.
  const auto isNotOwn = [&](const std::string& id) {
    const std::optional<Summary> child = journal::readSummary(paths.sessions() / id);
    return !child || child->parentId != parentId || !child->draft ||
           child->draft->state == events::DraftState::discarded;
  };
  co_await async::offload([&] { std::erase_if(started, isNotOwn); });
  if (std::ranges::count(started, sessionId) > 0) co_return;
  throw Failure(
      Fault::notFound,
      fmt::format("\"{}\" is not a draft of this session's sub-agents, or was discarded. {}",
                  firstLine(sessionId, 80),
                  started.empty() ? "There are none." : "There are: " + join(started, ", ") + "."));
}

Task<std::unique_ptr<call::Action>> Subagents::prepareMerge(const call::Call& call,
                                                            std::string sessionId) {
  co_await requireOwnDraft(call, sessionId);
  std::shared_ptr<void> held = hold(sessionId);
  co_await windows_.open(sessionId, call.stop);
  std::unique_ptr<call::Action> merge = co_await prepareDraftMerge(windows_, call, sessionId);
  co_return std::make_unique<Finishing>(call, sessions_.project().paths().sessions() / sessionId,
                                        std::move(merge), std::move(held));
}

Task<std::unique_ptr<call::Action>> Subagents::prepareDiscard(const call::Call& call,
                                                              std::string sessionId) {
  co_await requireOwnDraft(call, sessionId);
  const Path folder = sessions_.project().paths().sessions() / sessionId;
  co_return std::make_unique<Finishing>(
      call, folder, std::make_unique<Discarding>(*this, call, sessionId), nullptr);
}

}  // namespace lockstep::api
