#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "server/api/attached_editors.hpp"
#include "server/api/attachment.hpp"
#include "server/api/guest.hpp"
#include "server/remote/buffer_lender.hpp"
#include "server/remote/remote_editor.hpp"

namespace lockstep::api {

/// This process among the other Locksteps of its workspace. It sends each request to where its
/// session is held, serves the processes that attach here, and lends or borrows an editor's
/// buffers. It listens only once it has a session or a buffer.
class Windows {
 public:
  /// `followingAll` get each session that is opened or attached. `feeds` runs the reading of logs.
  Windows(session::Sessions& sessions, const std::vector<Subscriber*>& followingAll,
          async::TaskGroup& feeds);
  Windows(const Windows&) = delete;
  Windows& operator=(const Windows&) = delete;
  ~Windows() = default;

  /// Adds `session/attach` to methods that work on this process's own sessions, and makes them work
  /// on attached ones too. Call it once, before any of the rest.
  void route(std::map<std::string, Method>& methods);
  /// Adds a method that only other windows call.
  void addOwn(std::string name, Method method) { own_[std::move(name)] = std::move(method); }
  /// Told of each connection to a holder or from a guest, to answer more of what it asks.
  std::function<void(remote::Link&)> onLink;
  /// Calls one of those methods.
  Task<Json> call(std::string method, Json params, std::stop_token stop);

  /// Opens the session here, or else attaches to it.
  Task<> open(std::string sessionId, std::stop_token stop = {});
  /// For a new draft, whose first events this window has not seen.
  Task<> openFromStart(std::string sessionId);
  /// Has a draft's own process close it, whichever windows are attached.
  Task<> endDraft(std::string sessionId, std::stop_token stop);
  /// Ends once no other window is attached to the session.
  Task<> untilLeft(std::string sessionId, std::stop_token stop);
  /// Other windows go on with the session.
  Task<> close(std::string sessionId);
  /// Whether it is open here, or attached.
  bool isOpen(const std::string& sessionId) const;
  /// Null unless another process holds it.
  std::shared_ptr<Attachment> attachment(const std::string& sessionId) const;
  /// For an attached session, and a caller who cannot wait. The next prompt fails if this does.
  void configure(const std::string& sessionId, Json params);
  Task<> configured(std::string sessionId);
  /// The same, for an answer. Another window's may have come first.
  void answer(std::string method, Json params);

  /// Until it is released, a sub-agent's session stays open whoever closes it, and is followed only
  /// once a front end asks for it. The session need not exist yet.
  void holdForParent(const std::string& sessionId);
  /// Closes it, unless a front end has it open.
  Task<> releaseFromParent(std::string sessionId);
  /// A front end asks for the session.
  void show(const std::string& sessionId);

  Task<> closeAll();
  /// After `closeAll`.
  Task<> shutdown();

 private:
  /// What serves one connection that another process has made.
  struct Visitor;
  struct ParentsHold {
    size_t count = 0;
    /// Whether a front end has it open, and whether one ever had.
    bool wanted = false;
    bool followed = false;
  };

  bool hasOwnEditor() const { return files_.buffers.editor != &remoteEditor_; }
  const std::string& heldDraft() const { return sessions_.project().heldDraft().sessionId; }
  bool isHidden(const std::string& sessionId) const;
  void noteOpening(const std::shared_ptr<session::Session>& session);
  void startFeeds(const std::shared_ptr<session::Session>& session);
  void startFollowers(const std::string& sessionId, int64_t afterSeq);
  std::shared_ptr<void> accept(remote::Link& link);
  bool hasGuests(const std::string& sessionId) const;
  std::vector<std::shared_ptr<session::Session>> ownSessions() const;
  void warn(std::string_view message);

  Task<> join(std::string sessionId, std::stop_token stop);
  Task<> keep(std::shared_ptr<Attachment> attachment);
  Task<> closeOnceIdle(std::shared_ptr<session::Session> session, std::stop_token stop);
  void takeBack(const std::string& sessionId);

  Task<Json> dispatch(const std::string& method, const JsonReader& params, std::stop_token stop);
  Task<Json> attach(const JsonReader& params, std::stop_token stop);
  Task<Json> detach(const JsonReader& params, std::stop_token stop);
  Task<Json> remove(const Method& own, const JsonReader& params, std::stop_token stop);
  Task<Json> list(const JsonReader& params, std::stop_token stop);
  Task<Json> readBlob(const JsonReader& params, std::stop_token stop);
  Task<Json> promptAgain(const JsonReader& params, std::stop_token stop);
  Task<Json> closeHeldDraft(bool wanted);
  Task<Json> describeOwn() const;
  Task<> configureNow(std::string sessionId, Json params);
  Task<> answerNow(std::string method, Json params);

  session::Sessions& sessions_;
  edits::Files& files_;
  const std::vector<Subscriber*>& followingAll_;
  async::TaskGroup& feeds_;
  remote::Directory directory_;
  remote::RemoteEditor remoteEditor_;
  AttachedEditors attachedEditors_{files_};
  /// The methods as they work on this process's own sessions.
  std::map<std::string, Method> own_;
  std::map<std::string, std::shared_ptr<Attachment>> attachments_;
  std::set<Visitor*> visitors_;
  async::Condition visitorLeft_;
  /// The sessions that this window has closed, and holds only until their turn ends, since another
  /// window follows that.
  std::map<std::string, std::stop_source> leftToGuests_;
  std::map<std::string, ParentsHold> holds_;
  bool allAnsweredList_ = true;
  std::multiset<std::string> configuring_;
  async::Condition configured_;
  std::map<std::string, Failure> refusedOptions_;
  async::TaskGroup tasks_;
};

}  // namespace lockstep::api
