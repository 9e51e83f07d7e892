#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "server/review/databases.hpp"
#include "server/review/undo.hpp"

namespace lockstep::review {
namespace {

/// A file that is missing may be one that undo is to bring back.
bool mayBeDatabase(const Path& path) {
  constexpr std::string_view header = "SQLite format 3";
  const Fd file(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC));
  if (!file) return errno == ENOENT;
  std::string start(header.size(), '\0');
  return ::read(file.get(), start.data(), start.size()) == 0 || start == header;
}

}  // namespace

bool Undo::holdBackDatabase(const NetChange& step) {
  const std::string database(databaseOf(step.path));
  const auto stampOf = [&](const std::string& name) {
    return tree::Stamp::of(files_.roots().paths().front() / name);
  };
  const auto isSelected = [&](const std::string& name) {
    return std::ranges::find(selection_.steps, name, &NetChange::path) != selection_.steps.end();
  };
  const auto refused = [&](std::string reason) {
    if (!mayBeDatabase(files_.roots().paths().front() / database)) return false;
    refuse(step, std::move(reason));
    return true;
  };

  if (step.path == database) {
    for (const std::string_view suffix : databaseLogSuffixes) {
      const std::string log = std::string(database).append(suffix);
      const bool holdsChanges = stampOf(log).value_or(tree::Stamp()).size > 0;
      if (holdsChanges && (conflicts_.contains(log) || !isSelected(log))) {
        return refused(fmt::format("it would not fit its log, {}, which stays", log));
      }
    }
    return false;
  }
  if (conflicts_.contains(database)) {
    return refused(fmt::format("it is the log of {}, which stays", database));
  }
  const std::optional<tree::Stamp> stamp = stampOf(database);
  if (!stamp || isSelected(database)) return false;
  // The clock that stamps files is up to one tick behind the log's, and a tick is at most this.
  constexpr std::chrono::milliseconds longestTick{10};
  const std::string writtenAt =
      events::formatTime(tree::Stamp{.changed = stamp->modified}.changedAt() + longestTick);
  // SQLite moves a log's changes into the database when that is next closed.
  const LoggedChange sides = step.logged();
  const bool exists = stampOf(step.path).has_value();
  const bool wasEmpty = step.before && step.before->bytes().empty();
  if (!exists && writtenAt >= selection_.since && (sides.after.exists || !wasEmpty)) {
    return refused(fmt::format("it is the log of {}, which has been written since", database));
  }
  return false;
}

}  // namespace lockstep::review
