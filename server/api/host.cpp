#include "server/api/host.hpp"

#include <fmt/format.h>

#include <set>

#include "server/api/draft_merging.hpp"
#include "server/api/draft_methods.hpp"
#include "server/api/editing_methods.hpp"
#include "server/api/follower.hpp"
#include "server/api/methods.hpp"
#include "server/api/set_up.hpp"
#include "server/api/subagent_deletion.hpp"
#include "server/api/subagent_turn.hpp"
#include "server/api/subagents.hpp"
#include "server/api/windows.hpp"
#include "server/audit/trail.hpp"
#include "server/commands/jobs.hpp"
#include "server/drafts/record.hpp"

namespace lockstep::api {

struct Host::State {
  State(Host& owner, config::Paths paths, config::Settings settings, const std::vector<Path>& roots,
        session::HeldDraft draft)
      : sessions(std::move(paths), std::move(settings), roots, std::move(draft)),
        subagents(owner, sessions, windows, methods) {
    addEditingMethods(methods, sessions);
    windows.router().route(methods);
    addDraftMethods(methods, sessions, windows);
    merging.addMethods(methods);
    addMarksMethods(methods, sessions, marks, windows);
    deleteSubagentsWithParents(methods, sessions, windows);
    SubagentTurn::serve(windows, sessions);
    files.writer.onNote = [this](const edits::WriteNote& note) { passOn(note); };
  }

  std::shared_ptr<session::Session> require(const std::string& sessionId) const {
    if (auto found = sessions.find(sessionId)) return found;
    throw Failure(Fault::notFound, fmt::format("Session {} is not open here.", sessionId));
  }

  /// Gives the front end a writer's note, unless it has it from a session that it shows.
  void passOn(const edits::WriteNote& note) {
    if (note.sessionId.empty()) {
      passedOn.insert(note.message);
    } else {
      if (passedOn.erase(note.message) > 0) return;
      const auto summary = journal::readSummary(project.paths().sessions() / note.sessionId);
      if (!summary || !summary->isRewrite) return;
    }
    for (Subscriber* subscriber : followingAll) subscriber->onWarning("", note.message);
  }

  session::Sessions sessions;
  session::Project& project = sessions.project();
  edits::Files& files = project.view().files;
  session::Marks marks{sessions};
  std::vector<Subscriber*> followingAll;
  async::TaskGroup catchingUp;
  SetUpDialogue setUp;
  Windows windows{sessions, followingAll, catchingUp};
  DraftMerging merging{sessions, windows};
  std::map<std::string, Method> methods = methodsOf(sessions);
  Subagents subagents;
  /// The notes that no session has taken yet.
  std::set<std::string> passedOn;
};

Host::Host(config::Paths paths, config::Settings settings, const std::vector<Path>& roots,
           session::HeldDraft draft)
    : state_(std::make_unique<State>(*this, std::move(paths), std::move(settings), roots,
                                     std::move(draft))) {}

Host::~Host() = default;

const std::map<std::string, Method>& Host::methods() const { return state_->methods; }

const config::Settings& Host::settings() const { return state_->project.settings(); }
const workspace::Roots& Host::roots() const { return state_->files.roots(); }
const Path& Host::root() const { return state_->project.root(); }
void Host::setRoots(const std::vector<Path>& roots) { state_->files.setRoots(roots); }
void Host::redact(Json& value) const { state_->project.redactor().redact(value); }

Task<> Host::learnSecrets(std::stop_token stop) {
  return state_->project.view().index.learnSecrets(std::move(stop));
}

void Host::requireModel(const std::optional<std::string>& model) {
  state_->project.refreshSettings();
  settings().requireValid();
  state_->project.models().resolve(model);
}

Task<Json> Host::setUpModel(const JsonReader& params, std::stop_token stop) {
  state_->project.refreshSettings();
  return state_->setUp.next(state_->project.paths(), settings(), state_->files.untrusted(), params,
                            std::move(stop));
}

workspace::Documents& Host::documents() { return state_->files.documents(); }
void Host::setEditor(editor::Editor* editor) { state_->files.setEditor(editor); }

Task<Json> Host::describeFile(Path path, std::stop_token stop) {
  edits::Files& files = state_->files;
  const workspace::FileState file =
      co_await files.reader.state(roots().resolve(path.native()), stop);
  if (file.content) files.versions.add(file.path, *file.content);
  co_return edits::describeState(file);
}

Subscription Host::subscribe(const std::string& sessionId, int64_t afterSeq,
                             Subscriber& subscriber) {
  if (const auto attached = state_->windows.attachment(sessionId))
    return Subscription(attached->follow(afterSeq, subscriber));
  return Subscription(Feed::start(state_->sessions, state_->require(sessionId), {afterSeq},
                                  subscriber, state_->catchingUp));
}

void Host::subscribeToAll(Subscriber& subscriber) { state_->followingAll.push_back(&subscriber); }

void Host::takeWriteNotes(std::function<void(const std::string& message)> hear) {
  state_->files.writer.onNote = [hear = std::move(hear)](const edits::WriteNote& note) {
    hear(note.message);
  };
}

Task<std::string> Host::create(Options options) {
  if (options.draft || options.target) {
    co_return co_await createDraft(state_->sessions, state_->windows, std::move(options),
                                   std::stop_token());
  }
  const std::shared_ptr<session::Session> session =
      co_await state_->sessions.create(std::move(options));
  co_return session->id();
}

Task<> Host::open(std::string sessionId) {
  state_->windows.show(sessionId);
  return state_->windows.open(std::move(sessionId));
}

Task<> Host::close(std::string sessionId) { return state_->windows.close(std::move(sessionId)); }
bool Host::isOpen(const std::string& sessionId) const { return state_->windows.isOpen(sessionId); }

bool Host::isAttached(const std::string& sessionId) const {
  return state_->windows.attachment(sessionId) != nullptr;
}

bool Host::isBusy(const std::string& sessionId) const {
  if (const auto attached = state_->windows.attachment(sessionId)) return attached->status.busy;
  return isOpen(sessionId) && state_->require(sessionId)->busy();
}

bool Host::runsCommands(const std::string& sessionId) const {
  const auto session = state_->sessions.find(sessionId);
  return session && session->recorder().view().commands.jobs().running(session->recorder()) > 0;
}

config::Mode Host::mode(const std::string& sessionId) const {
  return options(sessionId).mode.value_or(settings().mode);
}

Options Host::options(const std::string& sessionId) const {
  if (const auto attached = state_->windows.attachment(sessionId)) {
    const auto& status = attached->status;
    return {.mode = status.mode, .model = status.model, .effort = status.effort};
  }
  return state_->require(sessionId)->recorder().options();
}

int64_t Host::lastSeq(const std::string& sessionId) const {
  if (const auto attached = state_->windows.attachment(sessionId)) return attached->status.lastSeq;
  return state_->require(sessionId)->recorder().log().lastSeq();
}

void Host::configure(const std::string& sessionId, const Options& options) {
  if (state_->windows.attachment(sessionId)) {
    state_->windows.router().configure(sessionId,
                                       encodeOptions(options).set("sessionId", sessionId));
    return;
  }
  state_->require(sessionId)->configure(options);
}

Task<> Host::configured(std::string sessionId) {
  return state_->windows.router().configured(std::move(sessionId));
}

void Host::addMcpServers(const std::string& sessionId, const Json& servers) {
  if (state_->windows.attachment(sessionId)) return;
  state_->project.extensions().addMcpServers(state_->require(sessionId)->recorder(), servers);
}

Task<std::string> Host::prompt(std::string sessionId, Prompt prompt) {
  if (state_->windows.attachment(sessionId)) {
    Json params = encodePrompt(std::move(prompt));
    params.set("sessionId", sessionId);
    const Json started = co_await state_->windows.router().call("session/prompt", std::move(params),
                                                                std::stop_token());
    co_return started["turnId"].text();
  }
  const std::shared_ptr<session::Session> session = state_->require(sessionId);
  co_return co_await session->prompt(std::move(prompt));
}

Task<> Host::cancel(std::string sessionId) {
  if (state_->windows.attachment(sessionId)) {
    Json params{{"sessionId", sessionId}};
    co_await state_->windows.router().call("session/cancel", std::move(params), std::stop_token());
  } else if (const auto session = state_->sessions.find(sessionId)) {
    co_await session->cancel();
  }
}

void Host::respond(const std::string& sessionId, const std::string& approvalId,
                   events::Consent consent) {
  if (state_->windows.attachment(sessionId)) {
    Json params = encodeConsent(consent);
    params.set("sessionId", sessionId).set("approvalId", approvalId);
    state_->windows.router().answer("approval/respond", std::move(params));
    return;
  }
  state_->require(sessionId)->recorder().respond(approvalId, std::move(consent));
}

void Host::answer(const std::string& sessionId, const std::string& questionId,
                  std::optional<std::string> answer) {
  if (state_->windows.attachment(sessionId)) {
    state_->windows.router().answer(
        "question/respond",
        {{"sessionId", sessionId}, {"questionId", questionId}, {"answer", answer}});
    return;
  }
  state_->require(sessionId)->recorder().questions().respond(questionId, std::move(answer));
}

void Host::rememberMarks(const std::string& sessionId) { state_->marks.remember(sessionId); }

void Host::showMarks(const std::string& sessionId, bool shown) {
  state_->marks.setAttached(sessionId, shown);
}

Task<std::vector<Summary>> Host::list() {
  std::vector<Summary> summaries = co_await state_->sessions.list();
  std::erase_if(summaries, [](const Summary& one) { return one.isRewrite; });
  co_return summaries;
}

Task<std::vector<Summary>> Host::listDrafts() {
  const config::Paths paths = state_->project.paths();
  const Path folder = root();
  co_return co_await async::offload([&] { return listSessions(paths, folder, drafts::isDraft); });
}

Summary Host::summaryOf(const std::string& sessionId) const {
  try {
    const Path folder = state_->project.paths().sessions() / sessionId;
    return journal::readSummary(folder).value_or(Summary());
  } catch (const Failure&) {
    return {};
  }
}

Task<Json> Host::promptTemplates() { return listPromptTemplates(state_->project); }

Task<std::string> Host::readBlob(std::string digest) {
  const Json params{{"digest", digest}};
  const JsonReader reader(params);
  Json blob = co_await state_->methods.at("blob/read")(reader, std::stop_token());
  co_return std::move(blob.edit("text").editText());
}

Task<events::Event> Host::restore(std::string sessionId, events::Event event) const {
  const journal::Blobs blobs(state_->project.paths().sessions() / sessionId);
  co_await async::offloadIf(journal::namesBlobs(event.data), [&] { blobs.restore(event.data); });
  co_return event;
}

Task<Json> Host::verify(std::string sessionId) {
  const config::Paths paths = state_->project.paths();
  const audit::Findings findings =
      co_await async::offload([&] { return audit::Trail::ofSession(paths, sessionId).check(); });
  const journal::Progress& progress = findings.progress;
  Json verdict{{"length", progress.chain.length},
               {"head", progress.chain.head},
               {"message", findings.verdict()}};
  if (progress.damage) verdict.set("damage", describeDamage(*progress.damage));
  co_return verdict;
}

Path Host::shownFile(const std::string& sessionId, const std::string& name) const {
  return state_->project.paths().sessions() / sessionId / "shown" / name;
}

Task<> Host::openHeldDraft(std::optional<Options> options) {
  if (!options) {
    co_await state_->sessions.open(state_->project.heldDraft().sessionId);
    co_return;
  }
  const auto draft = co_await state_->sessions.createHeldDraft(std::move(*options));
  if (draft->recorder().mode() == config::Mode::plan)
    draft->recorder().notice(events::Level::info, draftInPlanMode);
}

Task<> Host::untilDraftIsLeft(std::stop_token stop) {
  return state_->windows.draftLifetime().untilLeft(std::move(stop));
}

Task<> Host::closeAll() {
  co_await state_->subagents.cancelParents();
  co_await state_->windows.closeAll();
}

Task<> Host::shutdown() {
  co_await closeAll();
  // One that was still being opened is closed by this.
  co_await state_->subagents.shutdown();
  co_await state_->windows.shutdown();
  co_await state_->catchingUp.join();
  co_await state_->sessions.shutdown();
}

}  // namespace lockstep::api
