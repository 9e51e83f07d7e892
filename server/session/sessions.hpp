#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/journal/catalog.hpp"
#include "server/session/session.hpp"

namespace lockstep::session {

/// A stretch of a log.
struct EventPage {
  struct Item {
    LoggedEvent logged;
    /// See `derivedMembers`.
    Json derived;
  };

  std::vector<Item> events;
  bool more = false;
  /// Where the log stops verifying, if it does.
  std::optional<journal::Damage> damage;
};

/// The open sessions of one workspace. Front ends reach it through `api::Host`.
class Sessions {
 public:
  Sessions(config::Paths paths, config::Settings settings, const std::vector<Path>& roots,
           HeldDraft draft = {});

  Project& project() { return project_; }
  /// Called for each session that is about to be opened, before it logs anything.
  std::function<void(const std::shared_ptr<Session>&)> onOpen;

  Task<std::shared_ptr<Session>> create(Options options);
  /// In a draft's own process, for the draft's session.
  Task<std::shared_ptr<Session>> createHeldDraft(Options options);
  /// Whether it is a draft that only its own process can open, and this is not that process.
  bool needsOwnProcess(const std::string& sessionId) const;
  /// These two open a session that no client will close. Only the latest few such stay open.
  Task<std::shared_ptr<Session>> createForRewrite(Options options);
  Task<> borrow(std::string sessionId);
  /// Takes the session's lock, and finishes what a crash left open.
  Task<std::shared_ptr<Session>> open(std::string sessionId);
  /// Throws `notFound` unless it is open here, or about to be.
  Task<std::shared_ptr<Session>> get(std::string sessionId);
  /// Null unless it is open here.
  std::shared_ptr<Session> find(const std::string& sessionId) const;
  bool isOpen(const std::string& sessionId) const { return sessions_.contains(sessionId); }
  std::vector<std::string> openIds() const;
  /// Opens a copy of the session as it was after that event, or as it is.
  Task<std::shared_ptr<Session>> fork(std::string sessionId, std::optional<int64_t> afterSeq);
  Task<> close(std::string sessionId);
  Task<> remove(std::string sessionId);

  /// These need no lock, and also work for a session that another server is writing.
  Task<std::vector<journal::Summary>> list();
  Task<EventPage> read(std::string sessionId, int64_t afterSeq, std::optional<int64_t> limit);
  /// A version of a file, or a large value of an event. Throws `notFound`.
  Task<review::BlobResult> readBlob(review::BlobParams params);

  Task<> closeAll();
  /// Also ends the project's services. Await it before destroying this.
  Task<> shutdown();

 private:
  void requireRoom() const;
  Task<std::shared_ptr<Session>> attach(Path folder, view::View& view);
  Task<std::shared_ptr<Session>> begin(Path folder, Options options);
  Task<> closeIfOpen(std::string sessionId);
  Task<> discard(Path folder);
  Task<std::shared_ptr<Session>> openLocked(std::string sessionId);
  /// Needs the lock.
  Task<> makeRoomToBorrow();

  Project project_;
  std::map<std::string, std::shared_ptr<Session>> sessions_;
  /// Oldest first.
  std::deque<std::string> borrowed_;
  /// Held while a session is opened, closed or deleted.
  async::Mutex lifecycle_;
  /// The log last read without opening it, so that paging through one verifies it only once.
  std::unique_ptr<journal::Log> followed_;
  std::string followedId_;
  async::Mutex following_;
};

}  // namespace lockstep::session
