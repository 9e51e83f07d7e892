#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "server/review/marks.hpp"
#include "server/session/sessions.hpp"

namespace lockstep::session {

/// The hunks that await the user's review, in the sessions that are open here and in those that an
/// editor has left with some. It reads their logs without opening them, and only when asked, so
/// typing costs it nothing.
class Marks {
 public:
  explicit Marks(Sessions& sessions) : sessions_(sessions) {}

  /// One session's hunks in one file.
  struct Entry {
    std::string sessionId;
    /// As the log spells it.
    std::string path;
    /// These two are the buffer's, if the file is open.
    std::string uri;
    std::optional<int64_t> version;
    /// Where they are now.
    std::vector<review::MarkRun> runs;
    /// Set, in place of runs, for a file that was deleted and is still gone.
    std::optional<std::string> deletion;
  };

  /// Those of one file, or of all. The session that changed something last comes first.
  Task<std::vector<Entry>> list(std::optional<Path> file);
  /// Has the session's marks outlive it, until they are all kept or undone.
  void remember(const std::string& sessionId);
  /// For a session that another process holds and this one shows.
  void setAttached(const std::string& sessionId, bool attached);
  /// Whether `list` covers it though it need not be open.
  bool remembers(const std::string& sessionId) const;

 private:
  struct OfSession {
    /// Changes whenever the log may have news.
    std::string stamp;
    /// The hash of its first event, which a session shares with its forks.
    std::string family;
    std::string changedAt;
    review::MarksByPath files;
    /// By hunk, when the turn that made it began to change files.
    std::map<std::string, std::string> since;
    std::set<std::string> kept;
  };

  Path folder() const;
  bool isOfDraft(const std::string& sessionId) const;
  Task<> refresh();
  Task<> refreshSession(const std::string& sessionId);
  std::map<std::string, std::set<std::string>> keptByFamily() const;
  void forgetReviewed();

  Sessions& sessions_;
  std::set<std::string> attached_;
  std::map<std::string, OfSession> known_;
  uint64_t remembered_ = 0;
  async::Mutex listing_;
};

}  // namespace lockstep::session
