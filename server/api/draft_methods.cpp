#include "server/api/draft_methods.hpp"

#include <fmt/format.h>

#include "base/async/scope.hpp"
#include "server/api/draft_process.hpp"
#include "server/api/methods.hpp"
#include "server/drafts/begin.hpp"
#include "server/drafts/record.hpp"
#include "server/targets/target.hpp"

namespace lockstep::api {
namespace {

/// Ends the process that holds the draft, if there is one, and keeps others from starting.
Task<Fd> takeFromItsProcess(Windows& windows, Path sessionFolder, std::stop_token stop) {
  using namespace std::chrono_literals;
  const std::string sessionId = sessionFolder.filename();
  const auto giveUpAt = std::chrono::steady_clock::now() + 30s;
  while (true) {
    if (Fd lock = drafts::tryLock(drafts::folderOf(sessionFolder))) co_return lock;
    if (std::chrono::steady_clock::now() > giveUpAt) {
      throw Failure(Fault::conflict,
                    fmt::format("The draft is discarded, but its process is not ending, and may be "
                                "suspended. Resume it or end it, then free its disk with: lockstep "
                                "discard {}",
                                sessionId));
    }
    co_await windows.draftLifetime().end(sessionId, stop);
    co_await async::sleep(10ms, stop);
  }
}

/// Works on a damaged draft too.
void markDiscarded(const Path& folder, const std::vector<Path>& roots) {
  try {
    drafts::setState(folder, events::DraftState::discarded);
  } catch (const Failure& failure) {
    if (failure.fault() != Fault::unsupported) throw;
    drafts::Record{roots, {events::DraftState::discarded}}.write(folder);
  }
}

Task<> freeDraft(session::Project& project, Windows& windows, Path sessionFolder,
                 std::stop_token stop) {
  const Path folder = drafts::folderOf(sessionFolder);
  const std::vector<Path> roots = {project.root()};
  // First, so that no attached window starts the process again.
  co_await async::offload([&] { markDiscarded(folder, roots); });
  const Fd lock = co_await takeFromItsProcess(windows, sessionFolder, stop);
  co_await async::offload([&] {
    // The process may have been writing another state at the same moment.
    markDiscarded(folder, roots);
    drafts::removeFiles(folder);
  });
}

Task<Json> newSession(session::Sessions& sessions, Windows& windows, Method plain,
                      const JsonReader& params, std::stop_token stop) {
  Options options = decodeOptions(params);
  if (!options.draft && !options.target) co_return co_await plain(params, stop);
  const std::string sessionId = co_await createDraft(sessions, windows, std::move(options), stop);
  co_return Json::object().set("sessionId", sessionId);
}

Task<Json> discardDraft(session::Sessions& sessions, Windows& windows, Method logDiscard,
                        const JsonReader& params, std::stop_token stop) {
  const std::string& sessionId = params["sessionId"].text();
  const Path folder = journal::sessionFolder(sessions.project().paths(), sessionId);
  if (!drafts::isDraft(folder)) {
    throw Failure(
        Fault::invalidArguments,
        fmt::format("Session {} is not a draft. To take back its changes, undo them.", sessionId));
  }
  const bool wasOpen = windows.isOpen(sessionId);
  co_await freeDraft(sessions.project(), windows, folder, stop);
  co_await windows.open(sessionId);
  co_await logDiscard(params, stop);
  if (!wasOpen) co_await windows.close(sessionId);
  co_return nullptr;
}

Task<Json> deleteSession(session::Sessions& sessions, Windows& windows, Method plain,
                         const JsonReader& params, std::stop_token stop) {
  const Path folder =
      journal::sessionFolder(sessions.project().paths(), params["sessionId"].text());
  if (drafts::isDraft(folder)) co_await freeDraft(sessions.project(), windows, folder, stop);
  co_return co_await plain(params, stop);
}

}  // namespace

Task<std::string> createDraft(session::Sessions& sessions, Windows& windows, Options options,
                              std::stop_token stop) {
  session::Project& project = sessions.project();
  project.refreshSettings();
  project.settings().requireValid();
  project.root();
  if (options.target) targets::Target::named(project.settings(), *options.target);
  const std::string sessionId = session::claimSessionId(project.paths(), options);
  const Path sessionFolder = project.paths().sessions() / sessionId;
  const Path folder = drafts::folderOf(sessionFolder);
  const drafts::Record record{project.view().files.roots().paths(), {.target = options.target}};
  const auto begin = [&]() -> Task<> {
    co_await async::offload([&] { record.write(folder); });
    DraftProcess process(project, sessionId);
    co_await drafts::begin(folder, project.view().files, project.view().review, stop);
    co_await process.open(options, stop);
    co_await windows.openFromStart(sessionId);
  };
  const auto removeAll = [&]() -> Task<> {
    co_await freeDraft(project, windows, sessionFolder, std::stop_token());
    co_await async::offload([&] { std::filesystem::remove_all(sessionFolder); });
  };
  co_await async::onFailure(begin(), removeAll());
  co_return sessionId;
}

void addDraftMethods(std::map<std::string, Method>& methods, session::Sessions& sessions,
                     Windows& windows) {
  const auto wrap = [&](const char* name, auto method) {
    methods[name] =
        std::bind_front(method, std::ref(sessions), std::ref(windows), methods.at(name));
  };
  wrap("session/new", newSession);
  wrap("session/delete", deleteSession);
  wrap("draft/discard", discardDraft);
}

}  // namespace lockstep::api
