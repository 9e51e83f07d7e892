#include "server/api/windows.hpp"

#include <algorithm>

#include "server/api/follower.hpp"
#include "server/targets/away.hpp"

namespace lockstep::api {

struct Windows::Visitor {
  Visitor(Windows& owner, remote::Link& link)
      : windows(owner),
        connection(link),
        guest(link, owner.sessions_, owner.router_.own(), owner.feeds_) {
    if (owner.hasOwnEditor())
      lender.emplace(link, *owner.files_.buffers.editor, owner.files_.documents());
    windows.visitors_.insert(this);
    if (owner.holdsDraft()) {
      attending = windows.draftLifetime_.serve(link, guest);
    } else {
      windows.attachedEditors_.listenTo(link);
    }
  }
  Visitor(const Visitor&) = delete;
  Visitor& operator=(const Visitor&) = delete;
  ~Visitor() {
    windows.visitors_.erase(this);
    windows.attachedEditors_.forget(connection);
    const auto left = windows.leftToGuests_.find(guest.sessionId());
    if (left != windows.leftToGuests_.end() && !windows.hasGuests(left->first))
      left->second.request_stop();
  }

  Windows& windows;
  remote::Link& connection;
  Guest guest;
  std::optional<remote::BufferLender> lender;
  std::shared_ptr<void> attending;
};

Windows::Windows(session::Sessions& sessions, const std::vector<Subscriber*>& followingAll,
                 async::TaskGroup& feeds)
    : sessions_(sessions),
      files_(sessions.project().view().files),
      followingAll_(followingAll),
      feeds_(feeds),
      directory_(sessions.project().paths(), files_.roots()),
      remoteEditor_(directory_, files_.documents(), files_.settings.editorTimeout) {
  sessions_.onOpen = [this](const auto& session) { noteOpening(session); };
  states_.isAttached = [this](const std::string& sessionId) { return isOpen(sessionId); };
  directory_.onAccept = [this](remote::Link& link) { return accept(link); };
  directory_.usesEditors = !holdsDraft();
  // Until a front end gives an editor of its own.
  files_.buffers.editor = &remoteEditor_;
  files_.buffers.hasGuests = [this] {
    const auto isAttached = [](const Visitor* one) { return !one->guest.sessionId().empty(); };
    return hasOwnEditor() && std::ranges::any_of(visitors_, isAttached);
  };
  remoteEditor_.isIdle = [this] {
    return std::ranges::none_of(ownSessions(), [](const auto& one) { return one->busy(); });
  };
  remoteEditor_.onWarning = [this](std::string_view message) { warn(message); };
  attachedEditors_.isWithheld = [this](const Path& file) { return remoteEditor_.withholds(file); };
  files_.onDocument([this](workspace::Documents::Event event, const workspace::Document& document) {
    if (!hasOwnEditor()) return;
    directory_.listen(true);
    if (event == workspace::Documents::Event::changed) directory_.noteTyping();
    const workspace::Document* open = files_.documents().findUri(document.uri);
    const bool unsaved = open != nullptr && (open->outOfSync || open->touched());
    directory_.noteUnsaved(document.uri, unsaved ? &open->path : nullptr);
    attachedEditors_.noteDocument();
    for (Visitor* visitor : visitors_) {
      if (visitor->lender) visitor->lender->note(event, document);
    }
  });
}

std::shared_ptr<void> Windows::accept(remote::Link& link) {
  states_.answerOn(link);
  onLink(link);
  return std::make_shared<Visitor>(*this, link);
}

bool Windows::hasGuests(const std::string& sessionId) const {
  return std::ranges::any_of(
      visitors_, [&](const Visitor* visitor) { return visitor->guest.sessionId() == sessionId; });
}

std::vector<std::shared_ptr<session::Session>> Windows::ownSessions() const {
  const std::vector<std::string> ids = sessions_.openIds();
  std::vector<std::shared_ptr<session::Session>> own;
  own.reserve(ids.size());
  for (const std::string& id : ids) own.push_back(sessions_.find(id));
  return own;
}

/// Not in every idle session: each would rise to the top of the list.
void Windows::warn(std::string_view message) {
  const auto own = ownSessions();
  const auto latest = std::ranges::max_element(own, {}, [](const auto& one) {
    std::error_code none;
    return std::filesystem::last_write_time(one->recorder().folder() / journal::logFileName, none);
  });
  for (const auto& session : own) {
    if (session->busy() || session == *latest)
      session->recorder().notice(events::Level::warning, message);
  }
}

void Windows::noteOpening(const std::shared_ptr<session::Session>& session) {
  targets::sendAwayIfTargeted(*session);
  directory_.listen(hasOwnEditor());
  if (holds_.hides(session->id())) return;
  const std::shared_ptr<Attachment> attached = attachment(session->id());
  // In a takeover, the followers go on from where they are.
  if (!attached || attached->claimFeeds()) startFeeds(session);
}

void Windows::startFeeds(const std::shared_ptr<session::Session>& session) {
  for (Subscriber* subscriber : followingAll_)
    Feed::start(sessions_, session, {session->recorder().log().lastSeq()}, *subscriber, feeds_);
}

void Windows::startFollowers(const std::string& sessionId, int64_t afterSeq) {
  const std::shared_ptr<Attachment> attached = attachment(sessionId);
  if (!attached || holds_.hides(sessionId) || !attached->claimFeeds()) return;
  afterSeq = std::max(afterSeq, attached->status.lastSeq);
  for (Subscriber* subscriber : followingAll_) attached->follow(afterSeq, *subscriber);
}

std::shared_ptr<Attachment> Windows::attachment(const std::string& sessionId) const {
  const auto found = attachments_.find(sessionId);
  return found != attachments_.end() ? found->second : nullptr;
}

bool Windows::isOpen(const std::string& sessionId) const {
  if (const auto attached = attachment(sessionId)) return attached->attached();
  return sessions_.isOpen(sessionId) && !leftToGuests_.contains(sessionId);
}

Task<> Windows::join(std::string sessionId, std::stop_token stop) {
  takeBack(sessionId);
  std::shared_ptr<Attachment> attached = attachment(sessionId);
  if (!attached && sessions_.isOpen(sessionId)) {
    co_await sessions_.open(sessionId);
    co_return;
  }
  if (!attached) {
    attached = std::make_shared<Attachment>(sessionId, sessions_, directory_, feeds_);
    attached->onHolder = [this](const std::shared_ptr<remote::Link>& link, bool isDraft) {
      if (hasOwnEditor() && !isDraft) attachedEditors_.reportTo(link);
      onLink(*link);
    };
    attached->sendAgain = [this](Json prompt) {
      router_.answer(std::string(Attachment::promptAgain), std::move(prompt));
    };
    attachments_[sessionId] = attached;
    tasks_.spawn(keep(attached));
  }
  co_await attached->holder(stop);
}

Task<> Windows::keep(std::shared_ptr<Attachment> attached) {
  const std::string& sessionId = attached->sessionId();
  co_await attached->run();
  if (attachment(sessionId) == attached) attachments_.erase(sessionId);
  co_await attached->finish();
  if (hasOwnEditor() || !remote::Directory::isEditor(attached->holderName())) co_return;
  if (!sessions_.isOpen(sessionId)) co_return;
  co_await files_.buffers.catchUp();
  if (const auto session = sessions_.find(sessionId); session && !remoteEditor_.connected())
    session->recorder().notice(events::Level::warning, remote::RemoteEditor::goneWarning);
}

Task<> Windows::open(std::string sessionId, std::stop_token stop) {
  co_await join(sessionId, stop);
  startFollowers(sessionId, 0);
}

Task<> Windows::openFromStart(std::string sessionId) {
  co_await join(sessionId, std::stop_token());
  const std::shared_ptr<Attachment> attached = attachment(sessionId);
  if (!attached || holds_.hides(sessionId) || !attached->claimFeeds()) co_return;
  for (Subscriber* subscriber : followingAll_) attached->follow(0, *subscriber);
}

Task<> Windows::releaseFromParent(std::string sessionId) {
  if (holds_.release(sessionId) && (attachment(sessionId) || sessions_.isOpen(sessionId)))
    co_await close(sessionId);
}

void Windows::show(const std::string& sessionId) {
  if (!holds_.noteOpened(sessionId)) return;
  if (const auto session = sessions_.find(sessionId)) startFeeds(session);
}

Task<> Windows::close(std::string sessionId) {
  router_.forgetRefusal(sessionId);
  if (holds_.noteClosed(sessionId)) co_return;
  if (const auto attached = attachments_.extract(sessionId)) {
    co_await attached.mapped()->leave();
    if (!sessions_.isOpen(sessionId)) co_return;
  }
  if (const auto session = sessions_.find(sessionId);
      session && session->busy() && hasGuests(sessionId)) {
    const auto [left, isNew] = leftToGuests_.try_emplace(sessionId);
    if (!isNew) co_return;
    tasks_.spawn(closeOnceIdle(session, left->second.get_token()));
    session->recorder().broadcast().closeToAllButGuests();
    co_return;
  }
  co_await sessions_.close(std::move(sessionId));
}

Task<> Windows::closeOnceIdle(std::shared_ptr<session::Session> session, std::stop_token stop) {
  const std::string sessionId = session->id();
  try {
    co_await session->untilIdle(stop);
  } catch (const Cancelled&) {
    // The last guest has left, or this window has opened the session again.
    if (!leftToGuests_.contains(sessionId)) co_return;
  }
  // Its lock is free only once nothing points to it.
  session.reset();
  const auto left = leftToGuests_.find(sessionId);
  if (left == leftToGuests_.end() || left->second.get_token() != stop) co_return;
  leftToGuests_.erase(left);
  if (sessions_.isOpen(sessionId)) co_await sessions_.close(sessionId);
}

void Windows::takeBack(const std::string& sessionId) {
  const auto left = leftToGuests_.extract(sessionId);
  if (!left) return;
  left.mapped().request_stop();
  if (const auto session = sessions_.find(sessionId)) startFeeds(session);
}

void Windows::noteDeletion(const std::string& sessionId) {
  for (Visitor* visitor : visitors_) {
    if (visitor->guest.sessionId() == sessionId) visitor->guest.noteDeletion();
  }
}

Task<> Windows::closeAll() {
  async::TaskGroup leaving;
  const auto attachments = std::exchange(attachments_, {});
  for (const auto& [sessionId, attached] : attachments) leaving.spawn(attached->leave());
  for (auto& [sessionId, left] : std::exchange(leftToGuests_, {})) left.request_stop();
  co_await leaving.join();
  co_await sessions_.closeAll();
}

Task<> Windows::shutdown() {
  co_await directory_.close();
  co_await tasks_.join();
}

}  // namespace lockstep::api
