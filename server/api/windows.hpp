#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "server/api/attached_editors.hpp"
#include "server/api/attachment.hpp"
#include "server/api/draft_lifetime.hpp"
#include "server/api/guest.hpp"
#include "server/api/parent_holds.hpp"
#include "server/api/router.hpp"
#include "server/remote/buffer_lender.hpp"
#include "server/remote/remote_editor.hpp"

namespace lockstep::api {

/// This process among the other Locksteps of its workspace. It opens a session or attaches to its
/// holder, serves the processes that attach here, and lends or borrows an editor's buffers. It
/// listens only once it has a session or a buffer.
class Windows {
 public:
  /// `followingAll` get each session that is opened or attached. `feeds` runs the reading of logs.
  Windows(session::Sessions& sessions, const std::vector<Subscriber*>& followingAll,
          async::TaskGroup& feeds);
  Windows(const Windows&) = delete;
  Windows& operator=(const Windows&) = delete;
  ~Windows() = default;

  Router& router() { return router_; }
  DraftLifetime& draftLifetime() { return draftLifetime_; }
  /// Told of each connection to a holder or from a guest, to answer more of what it asks.
  std::function<void(remote::Link&)> onLink;

  /// Opens the session here, or else attaches to it.
  Task<> open(std::string sessionId, std::stop_token stop = {});
  /// For a new draft, whose first events this window has not seen.
  Task<> openFromStart(std::string sessionId);
  /// Other windows go on with the session.
  Task<> close(std::string sessionId);
  /// Whether it is open here, or attached.
  bool isOpen(const std::string& sessionId) const;
  /// Null unless another process holds it.
  std::shared_ptr<Attachment> attachment(const std::string& sessionId) const;
  const std::map<std::string, std::shared_ptr<Attachment>>& attachments() const {
    return attachments_;
  }

  /// The two halves of `open`: finding the holder, and following it from that event on.
  Task<> join(std::string sessionId, std::stop_token stop);
  void startFollowers(const std::string& sessionId, int64_t afterSeq);
  /// Keeps a session that this window has closed, and was holding only for its guests.
  void takeBack(const std::string& sessionId);
  /// Tells the session's guests not to take it over.
  void noteDeletion(const std::string& sessionId);

  /// See `ParentHolds`.
  void holdForParent(const std::string& sessionId) { holds_.add(sessionId, isOpen(sessionId)); }
  bool isHeldForParent(const std::string& sessionId) const { return holds_.contains(sessionId); }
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

  bool hasOwnEditor() const { return files_.buffers.editor != &remoteEditor_; }
  bool holdsDraft() const { return !sessions_.project().heldDraft().sessionId.empty(); }
  void noteOpening(const std::shared_ptr<session::Session>& session);
  void startFeeds(const std::shared_ptr<session::Session>& session);
  std::shared_ptr<void> accept(remote::Link& link);
  bool hasGuests(const std::string& sessionId) const;
  std::vector<std::shared_ptr<session::Session>> ownSessions() const;
  void warn(std::string_view message);

  Task<> keep(std::shared_ptr<Attachment> attachment);
  Task<> closeOnceIdle(std::shared_ptr<session::Session> session, std::stop_token stop);

  session::Sessions& sessions_;
  edits::Files& files_;
  const std::vector<Subscriber*>& followingAll_;
  async::TaskGroup& feeds_;
  remote::Directory directory_;
  remote::RemoteEditor remoteEditor_;
  AttachedEditors attachedEditors_{files_};
  SessionStates states_{sessions_, directory_};
  DraftLifetime draftLifetime_{sessions_, directory_};
  ParentHolds holds_;
  std::map<std::string, std::shared_ptr<Attachment>> attachments_;
  std::set<Visitor*> visitors_;
  /// The sessions that this window has closed, and holds only until their turn ends, since another
  /// window follows that.
  std::map<std::string, std::stop_source> leftToGuests_;
  async::TaskGroup tasks_;
  Router router_{*this, sessions_, states_, tasks_};
};

}  // namespace lockstep::api
