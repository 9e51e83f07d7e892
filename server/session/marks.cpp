#include "server/session/marks.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <tuple>

#include "protocol/lsp_types.hpp"
#include "server/drafts/record.hpp"
#include "server/events/kept.hpp"
#include "server/events/moved.hpp"
#include "workspace/git/head.hpp"

namespace lockstep::session {
namespace {

constexpr size_t mostRememberedSessions = 200;

/// The latest ones. The others are forgotten. It blocks.
std::set<std::string> sessionsNamedIn(const Path& folder) {
  std::vector<std::pair<std::filesystem::file_time_type, Path>> notes;
  std::error_code none;
  for (const auto& entry : std::filesystem::directory_iterator(folder, none)) {
    notes.emplace_back(entry.last_write_time(none), entry.path());
  }
  std::ranges::sort(notes, std::greater());
  std::set<std::string> ids;
  for (const auto& [time, path] : notes) {
    if (ids.size() < mostRememberedSessions) {
      ids.insert(path.filename());
    } else {
      ::unlink(path.c_str());
    }
  }
  return ids;
}

/// Nothing if it is no longer a file that can be read. It blocks.
std::optional<workspace::Content> contentOnDisk(const workspace::RootedPath& path) {
  try {
    std::optional<workspace::Content> content = workspace::readDisk(path).content;
    return content && content->symlink ? std::nullopt : content;
  } catch (const Failure&) {
    return std::nullopt;
  }
}

/// Leaves out of one listing the runs that need no mark of their own. It blocks.
class MarkSieve {
 public:
  explicit MarkSieve(checkpoints::Store& store) : store_(store) {}

  /// Call it for each file of each session, the latest session first.
  void note(const std::string& path, const review::FileMarks& marks) {
    noted_[path].push_back(&marks);
  }

  /// A change that was reverted, and that a later session made again, is that session's.
  void dropRepeated(std::vector<review::MarkRun>& runs, const std::string& path,
                    std::string_view bytes) {
    for (const review::FileMarks* later : noted_[path]) {
      const auto isInLater = [&](const review::MarkRun& run) {
        return std::ranges::count(later->runs, run.removed, &review::MarkRun::removed) > 0;
      };
      if (std::ranges::none_of(runs, isInLater)) continue;
      const auto [placed, isNew] = placed_.try_emplace(later);
      if (isNew) placed->second = review::placeMarks(*later, bytes, store_);
      for (const review::MarkRun& other : placed->second) {
        std::erase_if(runs, [&](const review::MarkRun& run) {
          return run.first == other.first && run.last == other.last && run.removed == other.removed;
        });
      }
    }
  }

  /// Only a later commit counts: a change that merely went back to HEAD still awaits review.
  void dropCommitted(std::vector<review::MarkRun>& runs, const workspace::RootedPath& place,
                     std::string_view bytes, const review::FileMarks& marks,
                     const std::map<std::string, std::string>& since) {
    if (runs.empty()) return;
    const auto [known, isNew] = heads_.try_emplace(place.root);
    std::optional<git::Head>& head = known->second;
    if (isNew) head = git::Head::of(place.root);
    if (!head) return;
    const std::string committedAt = events::formatTime(head->time());
    const auto isOlder = [&](const review::MarkRun& run) {
      return since.at(run.hunkId) < committedAt;
    };
    if (std::ranges::none_of(runs, isOlder)) return;
    const auto committed = head->read(place.absolute(), review::largestMarkedFile);
    if (!committed) return;
    std::vector<review::MarkRun> openNow = runs;
    review::dropCommitted(openNow, bytes, *committed);
    // Also in the text that the agent left, or a later edit beside the hunk would bring it back.
    std::vector<review::MarkRun> openThen = marks.runs;
    if (const auto left = marks.after ? store_.get(*marks.after) : std::nullopt) {
      review::dropCommitted(openThen, *left, *committed);
    }
    std::erase_if(runs, [&](const review::MarkRun& run) {
      const auto has = [&](const std::vector<review::MarkRun>& open) {
        return std::ranges::find(open, run.hunkId, &review::MarkRun::hunkId) != open.end();
      };
      return isOlder(run) && !(has(openNow) && has(openThen));
    });
  }

 private:
  checkpoints::Store& store_;
  std::map<std::string, std::vector<const review::FileMarks*>> noted_;
  std::map<const review::FileMarks*, std::vector<review::MarkRun>> placed_;
  std::map<Path, std::optional<git::Head>> heads_;
};

}  // namespace

Path Marks::folder() const {
  Project& project = sessions_.project();
  return project.paths().workspaceState(project.root()) / "marked";
}

/// What a draft has changed is not in the user's files. Once merged, it is another session's.
bool Marks::isOfDraft(const std::string& sessionId) const {
  return drafts::isDraft(sessions_.project().paths().sessions() / sessionId);
}

void Marks::remember(const std::string& sessionId) {
  if (isOfDraft(sessionId)) return;
  ++remembered_;
  try {
    makePrivateFolders(folder());
    openFile(folder() / sessionId, O_WRONLY | O_CREAT | O_TRUNC);
  } catch (const Failure&) {
    return;  // The disk is full. The marks still show while the session is open.
  }
}

void Marks::setAttached(const std::string& sessionId, bool attached) {
  if (attached) {
    attached_.insert(sessionId);
  } else {
    attached_.erase(sessionId);
  }
}

bool Marks::remembers(const std::string& sessionId) const {
  journal::sessionFolder(sessions_.project().paths(), sessionId);
  return ::access((folder() / sessionId).c_str(), F_OK) == 0;
}

Task<> Marks::refreshSession(const std::string& sessionId) {
  using namespace events;
  const std::vector<std::string> types =
      typesOf<FilesChanged, ReviewUndone, ReviewKept, SessionMoved>();
  checkpoints::Store& store = sessions_.project().view().review.store();
  const OfSession& old = known_[sessionId];
  OfSession fresh;
  review::History history;
  const auto fold = [&](const journal::Log& log, const journal::Line& first,
                        const std::vector<journal::Line>& lines) {
    fresh.family = log.readEntry(first).hash;
    for (const journal::Line& line : lines) {
      const Event event = log.readEvent(line);
      if (const auto kept = event.as<ReviewKept>()) {
        fresh.kept.insert(kept->hunks.begin(), kept->hunks.end());
      } else {
        history.add(event);
        fresh.changedAt = event.time;
      }
    }
    fresh.files = review::marksOf(history.whole, old.files, store);
    // A hunk that was not there at the last look is of the file's latest change. At the first look,
    // only the earliest is sure.
    std::map<std::string, std::string> changedAt;
    for (const review::History::Track& track : history.tracks) {
      for (const auto& [path, changes] : track.changes) {
        if (!old.stamp.empty() || !changedAt.contains(path)) changedAt[path] = track.since;
      }
    }
    for (const auto& [path, marks] : fresh.files) {
      for (const review::MarkRun& run : marks->runs) {
        const auto known = old.since.find(run.hunkId);
        fresh.since[run.hunkId] = known != old.since.end() ? known->second : changedAt[path];
      }
    }
  };

  if (const std::shared_ptr<Session> open = sessions_.find(sessionId)) {
    // Closing waits for this, so that the session's lock is free when that returns.
    const std::shared_ptr<void> inUse = open->use();
    const journal::Log& log = open->recorder().log();
    for (const std::string& type : types) fresh.stamp += fmt::format("{} ", log.lastSeqOf(type));
    if (fresh.stamp == old.stamp) co_return;
    const journal::Line first = log.line(1);
    const std::vector<journal::Line> lines = log.linesAfter(0, types);
    co_await async::offload([&] { fold(log, first, lines); });
  } else {
    const Path stored = journal::sessionFolder(sessions_.project().paths(), sessionId);
    const auto stamp = tree::Stamp::of(stored / journal::logFileName).value_or(tree::Stamp());
    fresh.stamp = fmt::format("{}/{}", stamp.size, stamp.modified);
    if (fresh.stamp == old.stamp) co_return;
    co_await async::offload([&] {
      journal::Log log(stored);
      log.catchUp();
      if (log.lastSeq() > 0) fold(log, log.line(1), log.linesAfter(0, types));
    });
  }
  known_[sessionId] = std::move(fresh);
}

Task<> Marks::refresh() {
  const uint64_t remembered = remembered_;
  const Path notes = folder();
  std::set<std::string> ids = co_await async::offload([&] { return sessionsNamedIn(notes); });
  ids.insert(attached_.begin(), attached_.end());
  for (const std::string& id : sessions_.openIds()) ids.insert(id);
  std::erase_if(ids, [this](const std::string& id) { return isOfDraft(id); });
  std::erase_if(known_, [&](const auto& one) { return !ids.contains(one.first); });
  for (const std::string& id : ids) {
    try {
      co_await refreshSession(id);
    } catch (const Failure& failure) {
      // Deleted or unreadable: it must not hide the marks of the others.
      known_.erase(id);
      if (failure.fault() == Fault::notFound) ::unlink((notes / id).c_str());
    }
  }
  if (remembered == remembered_) forgetReviewed();
}

std::map<std::string, std::set<std::string>> Marks::keptByFamily() const {
  std::map<std::string, std::set<std::string>> kept;
  for (const auto& [id, session] : known_) {
    kept[session.family].insert(session.kept.begin(), session.kept.end());
  }
  return kept;
}

/// A session and its forks go together, since what was kept in one must stay kept in the others.
void Marks::forgetReviewed() {
  std::map<std::string, std::set<std::string>> kept = keptByFamily();
  std::set<std::string> unfinished;
  for (const auto& [id, session] : known_) {
    const std::set<std::string>& ofFamily = kept[session.family];
    const auto awaitsReview = [&](const auto& file) {
      return std::ranges::any_of(file.second->runs, [&](const review::MarkRun& run) {
        return !ofFamily.contains(run.hunkId);
      });
    };
    if (sessions_.isOpen(id) || attached_.contains(id) ||
        std::ranges::any_of(session.files, awaitsReview)) {
      unfinished.insert(session.family);
    }
  }
  for (const auto& [id, session] : known_) {
    if (!unfinished.contains(session.family)) ::unlink((folder() / id).c_str());
  }
}

Task<std::vector<Marks::Entry>> Marks::list(std::optional<Path> file) {
  view::View& view = sessions_.project().view();
  if (view.files.roots().paths().empty()) co_return std::vector<Entry>();
  const async::Mutex::Guard alone = co_await listing_.lock();
  co_await refresh();

  std::vector<std::tuple<std::string, bool, std::string>> latestFirst;
  latestFirst.reserve(known_.size());
  for (const auto& [id, session] : known_) {
    latestFirst.emplace_back(session.changedAt, sessions_.isOpen(id), id);
  }
  std::ranges::sort(latestFirst, std::greater());
  const workspace::Roots roots = view.files.roots();
  const std::vector<workspace::Document> documents = view.files.documents().all();
  // With each hunk that is listed, so that a fork does not list it again.
  std::map<std::string, std::set<std::string>> settled = keptByFamily();
  std::vector<Entry> entries;
  MarkSieve sieve(view.review.store());
  const auto add = [&](const std::string& sessionId, const std::string& path,
                       const review::FileMarks& marks, std::set<std::string>& done) {
    const auto isDone = [&](const review::MarkRun& run) { return done.contains(run.hunkId); };
    if (marks.deletion ? done.contains(*marks.deletion) : std::ranges::all_of(marks.runs, isDone))
      return;
    const Path absolute = roots.paths().front() / path;
    const std::optional<workspace::RootedPath> place = roots.locate(absolute);
    if (!place || (file && *file != absolute)) return;
    Entry entry{sessionId, path, protocol::uriOfPath(absolute)};
    const auto document = std::ranges::find(documents, absolute, &workspace::Document::path);
    const auto placeIn = [&](std::string_view bytes) {
      entry.runs = review::placeMarks(marks, bytes, view.review.store());
      std::erase_if(entry.runs, isDone);
      sieve.dropRepeated(entry.runs, path, bytes);
      sieve.dropCommitted(entry.runs, *place, bytes, marks, known_.at(sessionId).since);
    };
    if (marks.deletion) {
      if (tree::Stamp::of(absolute)) return;
      entry.deletion = marks.deletion;
      done.insert(*marks.deletion);
    } else if (document != documents.end()) {
      entry.uri = document->uri;
      entry.version = document->version;
      placeIn(document->text.toString());
    } else if (const std::optional<workspace::Content> content = contentOnDisk(*place)) {
      placeIn(content->bytes());
    }
    for (const review::MarkRun& run : entry.runs) done.insert(run.hunkId);
    if (entry.deletion || !entry.runs.empty()) entries.push_back(std::move(entry));
  };
  co_await async::offload([&] {
    if (file) file = workspace::realPath(*file);
    for (const auto& [time, open, id] : latestFirst) {
      const OfSession& session = known_.at(id);
      for (const auto& [path, marks] : session.files) {
        add(id, path, *marks, settled[session.family]);
        sieve.note(path, *marks);
      }
    }
  });
  co_return entries;
}

}  // namespace lockstep::session
