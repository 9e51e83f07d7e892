#include "server/session/rewind.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/async/scope.hpp"
#include "base/text.hpp"

namespace lockstep::session {
namespace {

/// Without what its text attached, which that text does again when it is sent.
events::UserMessage promptAsGiven(const Json& logged) {
  auto message = events::decode<events::UserMessage>(logged);
  const size_t size = message.context.size();
  message.context.resize(size - std::min(size, static_cast<size_t>(logged["fromText"].integer())));
  return message;
}

}  // namespace

Task<std::vector<PastPrompt>> promptsOf(Session& session) {
  using namespace events;
  const std::shared_ptr<void> inUse = session.use();
  std::vector<PastPrompt> prompts;
  int64_t startSeq = 0;
  std::function<void(const Event&)> visit = [&](const Event& event) {
    const bool listed = !prompts.empty() && prompts.back().turnId == event.turnId;
    if (event.is<TurnStarted>()) {
      startSeq = event.seq;
    } else if (const auto finished = event.as<TurnFinished>()) {
      if (listed)
        prompts.back().files = finished->changes.files.size() + finished->changes.moreFiles;
    } else if (!listed && startSeq > 1) {
      prompts.push_back({event.turnId, event.time, promptAsGiven(event.data), startSeq});
    }
  };
  std::vector<std::string> types = typesOf<TurnStarted, UserMessage, TurnFinished>();
  co_await session.recorder().replay(std::move(types), std::move(visit));
  co_return prompts;
}

Task<Rewound> rewind(Sessions& sessions, std::shared_ptr<Session> session, std::string turnId,
                     bool dryRun, std::stop_token stop) {
  std::vector<PastPrompt> prompts = co_await promptsOf(*session);
  const auto prompt = std::ranges::find(prompts, turnId, &PastPrompt::turnId);
  if (prompt == prompts.end()) {
    throw Failure(Fault::notFound,
                  fmt::format("No prompt of this session began a turn \"{}\". session/prompts "
                              "lists those that did.",
                              firstLine(turnId, 80)));
  }
  Rewound result{.prompt = std::move(prompt->message)};
  if (dryRun) {
    result.undone = co_await session->rewind(turnId, std::nullopt, stop);
    co_return result;
  }

  // The fork comes first, since it is the half that can be taken back without a trace.
  session->requireNotAnswering();
  const std::shared_ptr<Session> fork = co_await sessions.fork(session->id(), prompt->startSeq - 1);
  result.forkId = fork->id();
  const auto undo = [&]() -> Task<> {
    if (sessions.find(session->id()) != session) throw Cancelled();
    // The mode and the model are the user's present choice, not part of the conversation.
    fork->recorder().configure(session->recorder().options());
    result.undone = co_await session->rewind(turnId, result.forkId, stop);
  };
  const auto dropFork = [&]() -> Task<> {
    co_await sessions.close(fork->id());
    const Path folder = fork->recorder().folder();
    std::error_code ignored;
    co_await async::offload([&] { std::filesystem::remove_all(folder, ignored); });
  };
  co_await async::onFailure(undo(), dropFork());
  co_return result;
}

}  // namespace lockstep::session
