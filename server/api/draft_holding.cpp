#include "server/api/draft_holding.hpp"

#include "server/drafts/record.hpp"
#include "server/session/draft_changes.hpp"

namespace lockstep::api::holding {
namespace {

/// Each member is one method.
struct DraftRequest {
  std::shared_ptr<session::Session> session;
  session::DraftChanges draft;
  const JsonReader& params;
  std::stop_token stop;
  remote::Link* window;

  template <typename T>
  T decoded(const char* name) const {
    return events::decode<T>(params.json()[name]);
  }

  Task<Json> showDiff() { return draft.diff(params["path"].optionalText()); }

  Task<Json> makeOffer() {
    drafts::Choice choice{params["path"].optionalText()};
    if (params["hunks"].present()) choice.hunks = params["hunks"].optionalTexts();
    const session::MergeOffer offered =
        co_await draft.offer(std::move(choice), params["dryRun"].booleanOr(false));
    co_return events::encode(offered);
  }

  Task<Json> concludeFrom(const Json& written, bool dryRun) {
    return draft.conclude(decoded<session::MergeOffer>("offer"),
                          events::decode<drafts::MergeOutcome>(written["outcome"]), dryRun,
                          events::decode<std::optional<events::MergeWrite>>(written["writtenIn"]));
  }

  Task<Json> runMerge() {
    policy::Intent intent{.effect = policy::Effect::edit,
                          .title = params["title"].text(),
                          .paths = params["paths"].optionalTexts(),
                          .caution = params["caution"].optionalText(),
                          .preview = {.diff = params["diff"].optionalText()}};
    Json result;
    const session::Session::TurnBody body = [&](std::stop_token token) -> Task<> {
      if (!intent.paths.empty()) co_await draft.authorise(std::move(intent), token);
      co_await session->recorder().sync();
      async::throwIfCancelled(token);
      const Json request{{"id", decoded<session::MergeOffer>("offer").id},
                         {"turnId", session->recorder().turnId()}};
      const Json written = co_await window->ask(write, request, token);
      result = co_await concludeFrom(written, false);
    };
    session->requireNotAnswering();
    co_await session->runRequestedTurn(body, stop);
    co_return result;
  }

  Task<Json> concludeMerge() {
    if (params["dryRun"].booleanOr(false)) co_return co_await concludeFrom(params.json(), true);
    Json result;
    const session::Session::TurnBody body = [&](std::stop_token /*stop*/) -> Task<> {
      result = co_await concludeFrom(params.json(), false);
    };
    co_await session->runRequestedTurn(body, stop);
    co_return result;
  }

  Task<Json> followUndo() {
    auto undone = decoded<events::ReviewUndone>("undone");
    co_await draft.noteUndo(std::move(undone), stop);
    co_return nullptr;
  }

  Task<Json> runCatchUp() {
    const Path file = drafts::changesFile(drafts::folderOf(session->recorder().folder()),
                                          params["unsaved"].text());
    drafts::Changes unsaved = co_await async::offload([&] { return drafts::loadChanges(file); });
    co_return co_await draft.catchUp(std::move(unsaved), params["resolve"].booleanOr(false), stop);
  }
};

using DraftMember = Task<Json> (DraftRequest::*)();

Task<Json> answerWith(DraftMember member, session::Sessions& sessions, async::Mutex& base,
                      remote::Link* window, const JsonReader& params, std::stop_token stop) {
  const std::shared_ptr<session::Session> session =
      co_await sessions.get(params["sessionId"].text());
  DraftRequest request{session, session::DraftChanges(session, base), params, std::move(stop),
                       window};
  co_return co_await (request.*member)();
}

}  // namespace

void addMethods(Windows& windows, session::Sessions& sessions, async::Mutex& base) {
  const std::initializer_list<std::pair<const char*, DraftMember>> members = {
      {diff, &DraftRequest::showDiff},          {offer, &DraftRequest::makeOffer},
      {conclude, &DraftRequest::concludeMerge}, {noteUndo, &DraftRequest::followUndo},
      {catchUp, &DraftRequest::runCatchUp},
  };
  for (const auto& [name, member] : members) {
    windows.router().addOwn(
        name, std::bind_front(answerWith, member, std::ref(sessions), std::ref(base), nullptr));
  }
}

void answerMerges(remote::Link& link, session::Sessions& sessions, async::Mutex& base) {
  link.answer(merge, std::bind_front(answerWith, &DraftRequest::runMerge, std::ref(sessions),
                                     std::ref(base), &link));
}

}  // namespace lockstep::api::holding
