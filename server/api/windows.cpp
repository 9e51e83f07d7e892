#include "server/api/windows.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>

#include "base/scope_exit.hpp"
#include "server/api/follower.hpp"
#include "server/api/methods.hpp"
#include "server/targets/away.hpp"

namespace lockstep::api {
namespace {

constexpr std::chrono::milliseconds listingPatience{2000};
/// A suspended window should not slow every list as much as the first.
constexpr std::chrono::milliseconds repeatedListingPatience{250};

/// By a shared lock, which `journal::lockLog` waits out.
bool isLogLocked(const Path& folder) {
  const Fd log(::open((folder / journal::logFileName).c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
  if (!log) return false;
  if (::flock(log.get(), LOCK_SH | LOCK_NB) != 0) return errno == EWOULDBLOCK;
  ::flock(log.get(), LOCK_UN);
  return false;
}

}  // namespace

struct Windows::Visitor {
  Visitor(Windows& owner, remote::Link& link)
      : windows(owner), connection(link), guest(link, owner.sessions_, owner.own_, owner.feeds_) {
    if (owner.hasOwnEditor())
      lender.emplace(link, *owner.files_.buffers.editor, owner.files_.documents());
    windows.visitors_.insert(this);
    if (owner.heldDraft().empty()) {
      windows.attachedEditors_.listenTo(link);
      return;
    }
    link.answer("window/endDraft", [this](const JsonReader& params, const std::stop_token&) {
      return windows.closeHeldDraft(params["sessionId"].text() == windows.heldDraft());
    });
    // The last to leave sees the turn end, and finds the draft free once it is answered.
    link.answer("window/leave", [this](const JsonReader&, const std::stop_token&) {
      const auto stays = [this](const Visitor* other) {
        return other != this && other->guest.sessionId() == windows.heldDraft();
      };
      return windows.closeHeldDraft(std::ranges::none_of(windows.visitors_, stays));
    });
  }
  Visitor(const Visitor&) = delete;
  Visitor& operator=(const Visitor&) = delete;
  ~Visitor() {
    windows.visitors_.erase(this);
    windows.visitorLeft_.notify();
    windows.attachedEditors_.forget(connection);
    const auto left = windows.leftToGuests_.find(guest.sessionId());
    if (left != windows.leftToGuests_.end() && !windows.hasGuests(left->first))
      left->second.request_stop();
  }

  Windows& windows;
  remote::Link& connection;
  Guest guest;
  std::optional<remote::BufferLender> lender;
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
  directory_.onAccept = [this](remote::Link& link) { return accept(link); };
  directory_.usesEditors = heldDraft().empty();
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
  link.answer("window/sessions",
              [this](const JsonReader&, const std::stop_token&) { return describeOwn(); });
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
  if (isHidden(session->id())) return;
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
  if (!attached || isHidden(sessionId) || !attached->claimFeeds()) return;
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
      answer(std::string(Attachment::promptAgain), std::move(prompt));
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
  if (!attached || isHidden(sessionId) || !attached->claimFeeds()) co_return;
  for (Subscriber* subscriber : followingAll_) attached->follow(0, *subscriber);
}

Task<> Windows::endDraft(std::string sessionId, std::stop_token stop) {
  const remote::Directory::Taker keepNone = [](const auto&, const Json&) { return false; };
  const Json params{{"sessionId", sessionId}};
  co_await directory_.askAll("window/endDraft", params, repeatedListingPatience, keepNone, stop);
}

Task<Json> Windows::closeHeldDraft(bool wanted) {
  if (wanted && sessions_.isOpen(heldDraft())) co_await sessions_.close(heldDraft());
  co_return nullptr;
}

Task<> Windows::untilLeft(std::string sessionId, std::stop_token stop) {
  while (hasGuests(sessionId)) co_await visitorLeft_.wait(stop);
}

void Windows::holdForParent(const std::string& sessionId) {
  const bool open = isOpen(sessionId);
  ++holds_.try_emplace(sessionId, ParentsHold{0, open, open}).first->second.count;
}

Task<> Windows::releaseFromParent(std::string sessionId) {
  if (--holds_.at(sessionId).count > 0) co_return;
  const bool wanted = holds_.extract(sessionId).mapped().wanted;
  if (!wanted && (attachment(sessionId) || sessions_.isOpen(sessionId))) co_await close(sessionId);
}

bool Windows::isHidden(const std::string& sessionId) const {
  const auto hold = holds_.find(sessionId);
  return hold != holds_.end() && !hold->second.followed;
}

void Windows::show(const std::string& sessionId) {
  const auto hold = holds_.find(sessionId);
  if (hold == holds_.end()) return;
  hold->second.wanted = true;
  if (std::exchange(hold->second.followed, true)) return;
  if (const auto session = sessions_.find(sessionId)) startFeeds(session);
}

Task<> Windows::close(std::string sessionId) {
  refusedOptions_.erase(sessionId);
  if (const auto hold = holds_.find(sessionId); hold != holds_.end()) {
    hold->second.wanted = false;
    co_return;
  }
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

void Windows::route(std::map<std::string, Method>& methods) {
  own_ = methods;
  own_["session/delete"] = std::bind_front(&Windows::remove, this, methods.at("session/delete"));
  own_.emplace(Attachment::promptAgain, std::bind_front(&Windows::promptAgain, this));
  for (auto& [name, method] : methods) {
    // A fork needs no lock, and belongs to the window that asks for it.
    if (name == "session/fork") continue;
    method = std::bind_front(&Windows::dispatch, this, name);
  }
  methods["session/attach"] = std::bind_front(&Windows::attach, this);
  methods["session/close"] = std::bind_front(&Windows::detach, this);
  methods["session/list"] = std::bind_front(&Windows::list, this);
  methods["blob/read"] = std::bind_front(&Windows::readBlob, this);
}

Task<Json> Windows::dispatch(const std::string& method, const JsonReader& params,
                             std::stop_token stop) {
  const std::string& sessionId = params.json()["sessionId"].text();
  if (method == "session/prompt") co_await configured(sessionId);
  const bool opens = method == "session/load" && !params["readOnly"].booleanOr(false);
  if (opens && holds_.contains(sessionId)) co_return co_await attach(params, stop);
  if (const std::shared_ptr<Attachment> attached = attachment(sessionId)) {
    std::optional<Json> result = co_await attached->call(method, params.json(), stop);
    if (result) {
      if (const auto fork = forkMadeBy(method, *result)) co_await open(*fork);
      co_return std::move(*result);
    }
  }
  if (opens) {
    if (sessions_.needsOwnProcess(params["sessionId"].text()))
      co_return co_await attach(params, stop);
    takeBack(sessionId);
  }
  co_return co_await own_.at(method)(params, stop);
}

Task<Json> Windows::call(std::string method, Json params, std::stop_token stop) {
  const JsonReader reader(params, "params");
  co_return co_await dispatch(method, reader, stop);
}

Task<Json> Windows::attach(const JsonReader& params, std::stop_token stop) {
  const std::string& sessionId = params["sessionId"].text();
  Json page{{"sessionId", sessionId},
            {"afterSeq", params["afterSeq"].optionalInteger(0)},
            {"limit", params["limit"].optionalInteger(0)},
            {"readOnly", true}};
  show(sessionId);
  co_await join(sessionId, stop);
  page = co_await call("session/load", std::move(page), stop);
  // Last, so that the reply so far comes after this answer.
  const Json::Array& events = page["events"].items();
  startFollowers(sessionId, events.empty() ? 0 : events.back()["event"]["seq"].integer());
  co_return page;
}

Task<Json> Windows::detach(const JsonReader& params, std::stop_token /*stop*/) {
  co_await close(params["sessionId"].text());
  co_return nullptr;
}

Task<Json> Windows::remove(const Method& own, const JsonReader& params, std::stop_token stop) {
  for (Visitor* visitor : visitors_) {
    if (visitor->guest.sessionId() == params["sessionId"].text()) visitor->guest.noteDeletion();
  }
  return own(params, std::move(stop));
}

Task<Json> Windows::promptAgain(const JsonReader& params, std::stop_token /*stop*/) {
  Prompt prompt = decodePrompt(params);
  const auto session = co_await sessions_.get(params["sessionId"].text());
  const std::optional<std::string> turnId =
      co_await session->promptAgain(std::move(prompt), params["turnId"].text());
  co_return Json::object().setIfPresent("turnId", turnId);
}

Task<Json> Windows::describeOwn() const {
  Json states = Json::object();
  for (const auto& session : ownSessions()) states.set(session->id(), session->state());
  co_return states;
}

Task<Json> Windows::list(const JsonReader& params, std::stop_token stop) {
  Json states;
  const remote::Directory::Taker take = [&](const auto& /*link*/, const Json& answer) {
    for (const auto& [sessionId, state] : answer.members()) states.set(sessionId, state);
    return false;
  };
  const auto patience = allAnsweredList_ ? listingPatience : repeatedListingPatience;
  const bool allAnswered =
      co_await directory_.askAll("window/sessions", Json(), patience, take, stop);
  allAnsweredList_ = allAnswered;
  Json result = co_await own_.at("session/list")(params, stop);
  for (Json& item : result.edit("sessions").editItems()) {
    const std::string sessionId = item["sessionId"].text();
    if (sessions_.isOpen(sessionId)) continue;
    if (const Json* state = states.find(sessionId)) item.set("state", *state);
    // A draft's own process is no other window.
    if (item.contains("draft")) continue;
    if (states.contains(sessionId) || isOpen(sessionId) ||
        (!allAnswered && isLogLocked(sessions_.project().paths().sessions() / sessionId))) {
      item.set("held", true);
    }
  }
  co_return result;
}

Task<Json> Windows::readBlob(const JsonReader& params, std::stop_token stop) {
  std::exception_ptr missing;
  try {
    co_return co_await own_.at("blob/read")(params, stop);
  } catch (const Failure& failure) {
    if (failure.fault() != Fault::notFound) throw;
    missing = std::current_exception();
  }
  // A holder may not have stored it yet.
  const auto attachments = attachments_;
  for (const auto& [sessionId, attached] : attachments) {
    try {
      std::optional<Json> blob = co_await attached->call("blob/read", params.json(), stop);
      if (blob) co_return std::move(*blob);
    } catch (const Failure&) {
      async::throwIfCancelled(stop);
    }
  }
  std::rethrow_exception(missing);
}

void Windows::configure(const std::string& sessionId, Json params) {
  tasks_.spawn(configureNow(sessionId, std::move(params)));
}

Task<> Windows::configured(std::string sessionId) {
  // Only the session's own holder is waited for: another's may be suspended.
  while (configuring_.contains(sessionId)) co_await configured_.wait();
  if (const auto refused = refusedOptions_.extract(sessionId)) throw Failure(refused.mapped());
}

Task<> Windows::configureNow(std::string sessionId, Json params) {
  const auto pending = configuring_.insert(sessionId);
  const ScopeExit done([&] {
    configuring_.erase(pending);
    configured_.notify();
  });
  try {
    co_await call("session/configure", std::move(params), std::stop_token());
  } catch (const Failure& failure) {
    refusedOptions_.insert_or_assign(sessionId, failure);
  }
}

void Windows::answer(std::string method, Json params) {
  tasks_.spawn(answerNow(std::move(method), std::move(params)));
}

Task<> Windows::answerNow(std::string method, Json params) {
  try {
    co_await call(std::move(method), std::move(params), std::stop_token());
  } catch (const Failure&) {
    co_return;  // The session's events say what became of the question.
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
