#include "server/journal/journal.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <system_error>
#include <tuple>

#include "base/async/loop.hpp"
#include "base/failure.hpp"

namespace lockstep::journal {
namespace {

constexpr uint64_t reserveBytes = uint64_t{16} << 10;
constexpr uint64_t allocationStepBytes = uint64_t{64} << 10;
// An event must still parse inside a line, a page or an export, or the session could not be read.
constexpr size_t deepestEventData = Json::maxDepth - 8;

[[noreturn]] void throwUnwritable(const Path& folder, int error) {
  throw Failure(Fault::ioError,
                fmt::format("Cannot write the session's log in {}: {}. Nothing runs unlogged; free "
                            "some disk space and try again.",
                            folder.string(), std::generic_category().message(error)));
}

/// Turns what is nested deeper than `levels` into its JSON text.
void flattenBelow(Json& value, size_t levels) {
  if (levels == 0 && (value.isArray() || value.isObject())) {
    value = value.dump();
  } else if (value.isArray()) {
    for (Json& item : value.editItems()) flattenBelow(item, levels - 1);
  } else if (value.isObject()) {
    for (Json::Member& member : value.editMembers()) flattenBelow(member.value, levels - 1);
  }
}

}  // namespace

Fd lockLog(const Path& folder) {
  constexpr int mostTries = 500;
  Fd file = openFile(folder / logFileName, O_RDWR | O_CREAT | O_NOFOLLOW);
  for (int tries = 1; ::flock(file.get(), LOCK_EX | LOCK_NB) != 0; ++tries) {
    if (errno != EWOULDBLOCK) throwSystemError("Cannot lock the session's log");
    // A shared lock is only another server's brief look at whether the session is held.
    if (tries < mostTries && ::flock(file.get(), LOCK_SH | LOCK_NB) == 0) {
      ::flock(file.get(), LOCK_UN);
      ::usleep(1000);
      continue;
    }
    throw Failure(
        Fault::conflict,
        fmt::format(
            "Session {0} is locked: another Lockstep has it open. Close it there, join it with "
            "`lockstep --resume {0}`, or copy it with `lockstep fork {0}`.",
            folder.filename().string()));
  }
  return file;
}

Journal::Journal(const Path& folder) : folder_(folder), log_(folder, lockLog(folder)) {
  log_.catchUp();
  if (const std::optional<Damage>& damage = log_.progress().damage; damage && !damage->tornTail) {
    throw Failure(Fault::ioError,
                  fmt::format("The log of session {} is damaged at seq {}: {}. It was left as it "
                              "is. Load it read-only, or fork it to go on from the event before.",
                              folder.filename().string(), damage->seq, damage->reason));
  }
  mendTail();
  // Whoever made these may not have lived to sync them.
  unsynced_ = {folder, folder.parent_path()};
}

Journal::~Journal() {
  struct stat status{};
  if (allocated_ == 0 || ::fstat(log_.fd(), &status) != 0) return;
  // Gives the reserve back. If this fails, it only stays allocated.
  std::ignore = ::ftruncate(log_.fd(), status.st_size);
  // Sessions are listed by this time, which closing one must not change.
#ifdef __APPLE__
  const std::array<timespec, 2> times = {status.st_atimespec, status.st_mtimespec};
#else
  const std::array<timespec, 2> times = {status.st_atim, status.st_mtim};
#endif
  ::futimens(log_.fd(), times.data());
}

void Journal::mendTail() {
  const auto end = static_cast<off_t>(log_.progress().offset);
  if (const std::optional<Damage>& damage = log_.progress().damage) {
    ::lseek(log_.fd(), end, SEEK_SET);
    const std::string tail = readAll(log_.fd(), logFileName);
    const Path kept = folder_ / fmt::format("torn-{}", damage->seq);
    writePrivateFile(kept, tail, Durability::synced);
    if (::ftruncate(log_.fd(), end) != 0) throwUnwritable(folder_, errno);
    repair_ = fmt::format(
        "The log ended in a torn record (seq {}), as a crash leaves it. Its {} bytes were moved to "
        "{}.",
        damage->seq, tail.size(), kept.string());
    log_.catchUp();
  } else if (::lseek(log_.fd(), 0, SEEK_END) < end) {
    writeAll(log_.fd(), "\n", logFileName);
    repair_ = "The log's last record was torn just before its newline, which was added.";
  }
}

Journal::Prepared Journal::prepare(events::Event event) const {
  Prepared prepared{std::move(event)};
  flattenBelow(prepared.event.data, deepestEventData);
  log_.blobs().extract(prepared.event.data, prepared.written);
  return prepared;
}

Entry Journal::append(Prepared& prepared, Room room) {
  events::Event& event = prepared.event;
  event.seq = log_.lastSeq() + 1;
  event.time = events::formatTime(std::chrono::system_clock::now());
  return appendStamped(prepared, room);
}

void Journal::requireNext(const events::Event& event, std::string_view hash) const {
  const int64_t next = log_.lastSeq() + 1;
  if (event.seq == next && log_.progress().chain.hashOfNext(event.encode()) == hash) return;
  throw Failure(Fault::denied, fmt::format("Its event {} does not follow from the log.", next));
}

Entry Journal::adopt(const Prepared& prepared, std::string_view hash) {
  requireNext(prepared.event, hash);
  return appendStamped(prepared, Room::ordinary);
}

Entry Journal::appendStamped(const Prepared& prepared, Room room) {
  const events::Event& event = prepared.event;
  if (!prepared.written.empty()) {
    unsynced_.insert(unsynced_.end(), prepared.written.begin(), prepared.written.end());
    unsynced_.insert(unsynced_.end(), {log_.blobs().folder(), folder_});
  }
  Entry entry{.event = event.encode()};
  entry.hash = log_.progress().chain.hashOfNext(entry.event);
  const std::string line = formatLine(entry.hash, entry.event);
  if (line.size() >= longestLineBytes) {
    throw Failure(Fault::tooLarge,
                  fmt::format("A {} event is over {} MiB, the most that the log takes, and was not "
                              "recorded. Ask for less at a time.",
                              event.type, longestLineBytes >> 20));
  }
  if (room == Room::ordinary) reserve(line.size());
  write(line);
  log_.extend(event.type, entry, line.size());
  return entry;
}

void Journal::reserve(size_t bytes) {
  const uint64_t end = log_.progress().offset + bytes + reserveBytes;
  rlimit limit{};
  if (::getrlimit(RLIMIT_FSIZE, &limit) == 0 && end > limit.rlim_cur) {
    throwUnwritable(folder_, EFBIG);
  }
  if (end <= allocated_) return;
  const uint64_t wanted = end + allocationStepBytes;
#ifndef LOCKSTEP_PORTABLE
  const uint64_t start = log_.progress().offset;
  // Where the file system cannot allocate ahead, there is simply no reserve.
  if (::fallocate(log_.fd(), FALLOC_FL_KEEP_SIZE, static_cast<off_t>(start),
                  static_cast<off_t>(wanted - start)) != 0 &&
      (errno == ENOSPC || errno == EDQUOT)) {
    throwUnwritable(folder_, errno);
  }
#endif
  allocated_ = wanted;
}

void Journal::write(std::string_view line) {
  const auto start = static_cast<off_t>(log_.progress().offset);
  for (size_t done = 0; done < line.size();) {
    const ssize_t count = ::pwrite(log_.fd(), line.data() + done, line.size() - done,
                                   start + static_cast<off_t>(done));
    if (count < 0) {
      const int error = errno;
      // If the part cannot be cut off, the next line overwrites it, or it is a torn tail.
      std::ignore = ::ftruncate(log_.fd(), start);
      allocated_ = 0;
      throwUnwritable(folder_, error);
    }
    done += static_cast<size_t>(count);
  }
}

Task<> Journal::sync() {
  const int64_t seq = log_.lastSeq();
  if (seq == syncedSeq_) co_return;
  const std::vector<Path> others = unsynced_;
  co_await async::offload(async::Lane::sync, [&] {
    for (const Path& path : others) syncToDisk(openFile(path, O_RDONLY).get(), path.native());
    syncToDisk(log_.fd(), "the session's log");
  });
  for (const Path& path : others) {
    const auto synced = std::find(unsynced_.begin(), unsynced_.end(), path);
    if (synced != unsynced_.end()) unsynced_.erase(synced);
  }
  syncedSeq_ = std::max(syncedSeq_, seq);
}

}  // namespace lockstep::journal
