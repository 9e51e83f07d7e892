#include "server/session/sessions.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/async/scope.hpp"
#include "base/text.hpp"
#include "server/drafts/record.hpp"
#include "server/events/moved.hpp"
#include "server/session/old_logs.hpp"
#include "server/session/recovery.hpp"

namespace lockstep::session {
namespace {

constexpr int64_t pageEvents = 10'000;
constexpr size_t pageBytes = size_t{8} << 20;

Task<EventPage> readPage(const journal::Log& log, const call::Toolset& builtIn, int64_t afterSeq,
                         std::optional<int64_t> limit) {
  const auto most = static_cast<size_t>(limit.value_or(pageEvents));
  std::vector<journal::Line> lines;
  int64_t seq = afterSeq;
  for (size_t bytes = 0; seq < log.lastSeq() && lines.size() < most && bytes < pageBytes;) {
    lines.push_back(log.line(++seq));
    bytes += lines.back().size;
  }
  EventPage page{.more = seq < log.lastSeq(), .damage = log.progress().damage};
  co_await async::offload([&] {
    for (const journal::Line& line : lines) {
      journal::Entry entry = log.readEntry(line);
      events::Event event = events::Event::decode(entry.event);
      Json derived = derivedMembers(event, log.blobs(), builtIn);
      page.events.push_back({{std::move(event), std::move(entry)}, std::move(derived)});
    }
  });
  co_return page;
}

std::string forkNotice(size_t promptsLeftOut) {
  std::string extent = "so far";
  if (promptsLeftOut == 1) extent = "without its last prompt";
  if (promptsLeftOut > 1) extent = fmt::format("without its last {} prompts", promptsLeftOut);
  return fmt::format(
      "This is a fork: a copy of the conversation {}. The original is still in the list of "
      "sessions, and both work on the same files.",
      extent);
}

/// Logs it if the session is opened in another folder than last time, so that undo finds its files.
void noteFolder(Recorder& recorder, const Path& root) {
  const journal::Log& log = recorder.log();
  const auto started = events::decode<events::SessionStarted>(log.readEvent(log.line(1)).data);
  std::string before = started.roots.empty() ? "" : started.roots.front();
  if (const auto moved = log.last<events::SessionMoved>()) before = moved->to;
  const std::string now = toValidUtf8(root.native());
  if (before == now) return;
  recorder.notice(call::Level::warning,
                  fmt::format("This session began in {}, and now goes on in {}.", before, now));
  // A project that has been renamed has taken its files along.
  std::error_code gone;
  if (!std::filesystem::is_directory(before, gone)) return;
  recorder.record(events::SessionMoved{before, now});
  journal::moveSummary(recorder.folder(), root);
}

/// Before a session that no front end shows is opened, which would keep the notes to itself.
Task<> recoverInTheOpen(Project& project) {
  project.root();
  co_await project.view().files.writer.recover();
}

}  // namespace

Sessions::Sessions(config::Paths paths, config::Settings settings, const std::vector<Path>& roots,
                   HeldDraft draft)
    : project_(std::move(paths), std::move(settings), roots, std::move(draft)) {}

void Sessions::requireRoom() const {
  // A session holds up to six descriptors, and the rest are for the work itself.
  const size_t most = descriptorLimit() / 8;
  if (sessions_.size() < most) return;
  throw Failure(Fault::tooLarge,
                fmt::format("{} sessions are open, an eighth of the limit on open files. Close one "
                            "with session/close, or restart Lockstep.",
                            most));
}

Task<std::shared_ptr<Session>> Sessions::attach(Path folder, view::View& view) {
  requireRoom();
  std::unique_ptr<journal::Journal> journal =
      co_await async::offload([&] { return std::make_unique<journal::Journal>(folder); });
  const std::optional<std::string> repair = journal->repair();
  const auto session = std::make_shared<Session>(project_, view, folder, std::move(journal));
  if (onOpen) onOpen(session);
  // A crash can leave a log that does not even hold its first event.
  if (session->recorder().log().lastSeq() == 0 && repair) co_await session->begin(Options());
  if (repair) session->recorder().notice(call::Level::warning, *repair);
  co_return session;
}

Task<> Sessions::discard(Path folder) {
  co_await async::offload([&] { std::filesystem::remove_all(folder); });
}

Task<std::shared_ptr<Session>> Sessions::create(Options options) {
  project_.refreshSettings();
  project_.settings().requireValid();
  project_.root();
  const async::Mutex::Guard alone = co_await lifecycle_.lock();
  const Path folder = project_.paths().sessions() / claimSessionId(project_.paths(), options);
  makePrivateFolders(folder);
  co_return co_await async::onFailure(begin(folder, std::move(options)), discard(folder));
}

Task<std::shared_ptr<Session>> Sessions::createHeldDraft(Options options) {
  project_.settings().requireValid();
  const async::Mutex::Guard alone = co_await lifecycle_.lock();
  const Path folder = project_.paths().sessions() / project_.heldDraft().sessionId;
  co_return co_await begin(folder, std::move(options));
}

Task<std::shared_ptr<Session>> Sessions::begin(Path folder, Options options) {
  const std::shared_ptr<Session> session = co_await attach(folder, project_.view());
  co_await session->begin(std::move(options));
  co_await session->recorder().view().files.writer.recover(&session->recorder());
  co_return sessions_[session->id()] = session;
}

bool Sessions::needsOwnProcess(const std::string& sessionId) const {
  const Path folder = journal::sessionFolder(project_.paths(), sessionId);
  return sessionId != project_.heldDraft().sessionId && drafts::isDraft(folder) &&
         !drafts::Record::read(drafts::folderOf(folder)).discarded();
}

Task<> Sessions::makeRoomToBorrow() {
  constexpr size_t mostBorrowed = 8;
  std::erase_if(borrowed_, [this](const std::string& id) { return !isOpen(id); });
  while (borrowed_.size() >= mostBorrowed) {
    const auto idle = std::ranges::find_if(
        borrowed_, [this](const std::string& id) { return !sessions_.at(id)->busy(); });
    if (idle == borrowed_.end()) co_return;
    std::string sessionId = std::move(*idle);
    borrowed_.erase(idle);
    co_await closeIfOpen(std::move(sessionId));
  }
}

Task<std::shared_ptr<Session>> Sessions::createForRewrite(Options options) {
  {
    const async::Mutex::Guard alone = co_await lifecycle_.lock();
    co_await makeRoomToBorrow();
  }
  co_await recoverInTheOpen(project_);
  const std::shared_ptr<Session> session = co_await create(std::move(options));
  borrowed_.push_back(session->id());
  journal::markAsRewrite(session->recorder().folder());
  co_return session;
}

Task<> Sessions::borrow(std::string sessionId) {
  project_.settings().requireValid();
  const async::Mutex::Guard alone = co_await lifecycle_.lock();
  if (isOpen(sessionId)) co_return;
  co_await makeRoomToBorrow();
  co_await recoverInTheOpen(project_);
  co_await openLocked(sessionId);
  borrowed_.push_back(sessionId);
}

std::vector<std::string> Sessions::openIds() const {
  std::vector<std::string> ids;
  ids.reserve(sessions_.size());
  for (const auto& [id, session] : sessions_) ids.push_back(id);
  return ids;
}

Task<std::shared_ptr<Session>> Sessions::open(std::string sessionId) {
  project_.refreshSettings();
  project_.settings().requireValid();
  const async::Mutex::Guard alone = co_await lifecycle_.lock();
  std::erase(borrowed_, sessionId);
  co_return co_await openLocked(std::move(sessionId));
}

Task<std::shared_ptr<Session>> Sessions::openLocked(std::string sessionId) {
  const Path folder = journal::sessionFolder(project_.paths(), sessionId);
  journal::makeOwnerOnly(project_.paths(), folder);
  if (isOpen(sessionId)) co_return find(sessionId);
  if (needsOwnProcess(sessionId)) {
    throw Failure(Fault::unsupported,
                  fmt::format("Session {} is a draft. Open it with session/attach.", sessionId));
  }

  const Path root = project_.root();
  const std::shared_ptr<Session> session = co_await attach(folder, project_.view());
  Recorder& recorder = session->recorder();
  if (recorder.log().lastSeq() == 0) co_await session->begin(Options());
  if (recorder.isDraft() && sessionId != project_.heldDraft().sessionId) {
    // It is discarded, and what its calls left half done is no business of these files.
    co_await abandonInterruptedTurn(recorder);
    co_return sessions_[sessionId] = session;
  }
  co_await recorder.view().files.writer.recover(&recorder);
  co_await finishInterruptedTurn(recorder, session->elsewhere());
  noteFolder(recorder, root);
  co_return sessions_[sessionId] = session;
}

std::shared_ptr<Session> Sessions::find(const std::string& sessionId) const {
  const auto found = sessions_.find(sessionId);
  return found != sessions_.end() ? found->second : nullptr;
}

Task<std::shared_ptr<Session>> Sessions::get(std::string sessionId) {
  // The request just before this one may be what opens it.
  if (!isOpen(sessionId)) co_await lifecycle_.lock();
  if (isOpen(sessionId)) co_return find(sessionId);
  journal::sessionFolder(project_.paths(), sessionId);
  throw Failure(
      Fault::notFound,
      fmt::format("Session {} is not open here. Open it with session/attach or session/load.",
                  sessionId));
}

Task<std::shared_ptr<Session>> Sessions::fork(std::string sessionId,
                                              std::optional<int64_t> afterSeq) {
  project_.refreshSettings();
  project_.settings().requireValid();
  requireRoom();
  const Path source = journal::sessionFolder(project_.paths(), sessionId);
  if (drafts::isDraft(source)) {
    throw Failure(Fault::unsupported,
                  "A draft cannot be forked or rewound, as the copy would lack its files. Undo its "
                  "turns, or start another draft.");
  }
  const std::string forkId = journal::newSessionId();
  const Path folder = project_.paths().sessions() / forkId;
  const Path root = project_.root();
  const size_t promptsLeftOut = co_await async::offload([&] {
    journal::Log log(source);
    log.catchUp();
    const int64_t seq = afterSeq.value_or(log.lastSeq());
    if (seq < 1 || seq > log.lastSeq()) {
      throw Failure(Fault::invalidArguments,
                    fmt::format("`afterSeq` must be from 1 to {}, the session's last sound event.",
                                log.lastSeq()));
    }
    journal::copyEvents(log, seq, folder);
    journal::writeForkSummary(project_.paths(), folder, source, root);
    return log.linesAfter(seq, events::typesOf<events::UserMessage>()).size();
  });
  const std::shared_ptr<Session> session = co_await open(forkId);
  session->recorder().notice(call::Level::info, forkNotice(promptsLeftOut));
  co_await session->recorder().sync();
  co_return session;
}

Task<> Sessions::closeIfOpen(std::string sessionId) {
  const auto open = sessions_.extract(sessionId);
  if (open) co_await open.mapped()->close();
}

Task<> Sessions::close(std::string sessionId) {
  const async::Mutex::Guard alone = co_await lifecycle_.lock();
  if (!isOpen(sessionId)) journal::sessionFolder(project_.paths(), sessionId);
  co_await closeIfOpen(sessionId);
  // Waits for the log's readers to drop the session, so that its file lock is free on return.
  co_await following_.lock();
  co_await async::yield();
}

Task<> Sessions::remove(std::string sessionId) {
  co_await close(sessionId);
  const async::Mutex::Guard alone = co_await lifecycle_.lock();
  const Path folder = journal::sessionFolder(project_.paths(), sessionId);
  const Fd lock = journal::lockLog(folder);
  co_await discard(folder);
}

Task<std::vector<journal::Summary>> Sessions::list() {
  const Path root = project_.root();
  co_return co_await async::offload([&] { return journal::listSessions(project_.paths(), root); });
}

Task<EventPage> Sessions::read(std::string sessionId, int64_t afterSeq,
                               std::optional<int64_t> limit) {
  const async::Mutex::Guard alone = co_await following_.lock();
  if (const std::shared_ptr<Session> session = find(sessionId)) {
    co_return co_await readPage(session->recorder().log(), project_.builtInTools(), afterSeq,
                                limit);
  }
  const Path folder = journal::sessionFolder(project_.paths(), sessionId);
  if (followedId_ != sessionId || afterSeq == 0) {
    followed_ = std::make_unique<journal::Log>(folder);
    followedId_ = sessionId;
  }
  co_await async::offload([&] {
    journal::makeOwnerOnly(project_.paths(), folder);
    followed_->catchUp();
  });
  co_return co_await readPage(*followed_, project_.builtInTools(), afterSeq, limit);
}

Task<review::BlobResult> Sessions::readBlob(review::BlobParams params) {
  std::optional<review::BlobResult> blob = co_await project_.view().review.readBlob(params);
  if (blob) co_return std::move(*blob);
  std::vector<std::string> likeliest = {followedId_};
  for (const auto& [id, session] : sessions_) likeliest.push_back(id);
  const Path root = project_.root();
  co_return co_await async::offload([&] {
    const auto readFrom = [&](const std::string& id) {
      return journal::Blobs(project_.paths().sessions() / id).read(params.digest);
    };
    for (const std::string& id : likeliest) {
      if (auto text = readFrom(id)) return review::BlobResult{std::move(*text)};
    }
    for (const journal::Summary& session : journal::listSessions(project_.paths(), root)) {
      if (auto text = readFrom(session.sessionId)) return review::BlobResult{std::move(*text)};
    }
    throw Failure(Fault::notFound,
                  fmt::format("Nothing with the digest {} is stored: it was never kept, or it has "
                              "been pruned.",
                              firstLine(params.digest, 80)));
  });
}

Task<> Sessions::closeAll() {
  const async::Mutex::Guard alone = co_await lifecycle_.lock();
  async::TaskGroup closing;
  while (!sessions_.empty()) closing.spawn(closeIfOpen(sessions_.begin()->first));
  co_await closing.join();
}

Task<> Sessions::shutdown() {
  co_await closeAll();
  co_await project_.shutdown();
}

}  // namespace lockstep::session
