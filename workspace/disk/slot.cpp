#include "workspace/disk/slot.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <thread>

#include "base/digest.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"

namespace lockstep::workspace {
namespace {

constexpr auto leasePatience = std::chrono::milliseconds(400);
constexpr int maxTradesBack = 64;

uint64_t inodeOf(const Fd& file) { return tree::Stamp::of(file).value_or(tree::Stamp()).inode; }

void replaceBytes(const Fd& file, std::string_view bytes, const std::string& shown) {
  ::lseek(file.get(), 0, SEEK_SET);
  writeAll(file.get(), bytes, shown);
  if (::ftruncate(file.get(), static_cast<off_t>(bytes.size())) != 0) {
    const int error = errno;
    throwSystemError("Cannot write " + shown, error);
  }
}

void applyMode(const Fd& file, std::optional<uint32_t> mode, const std::string& shown) {
  // EPERM and ENOTSUP: the file is another user's, or the file system has no modes.
  if (!mode || ::fchmod(file.get(), *mode) == 0 || errno == EPERM || errno == ENOTSUP) return;
  const int error = errno;
  throwSystemError("Cannot set the mode of " + shown, error);
}

/// Where the old file waits during an exchange that is made of separate renames.
std::string asideName(const std::string& spare) { return spare + ".tmp"; }

}  // namespace

Slot::Slot(const WriteIntent::File& file, const DiskOptions& options,
           std::vector<std::string>& notes)
    : file_(file),
      options_(options),
      notes_(notes),
      folder_(tree::Folder::holding(file.path.root, file.path.relative)),
      name_(tree::baseName(file.path.relative)) {}

const tree::Folder& Slot::folder() const {
  if (folder_) return *folder_;
  throw Failure(Fault::stale, fmt::format("The folder of {} is gone.", file_.path.name));
}

void Slot::syncFolder() const { syncToDisk(folder().fd(), file_.path.name); }

void Slot::stage(const Content& content, const Fd& like) const {
  const std::string& shown = file_.path.name;
  options_.step("stage");
  if (content.symlink) {
    if (::symlinkat(content.bytes().c_str(), folder().fd(), file_.spare.c_str()) == 0) return;
    const int error = errno;
    throwSystemError("Cannot make the link " + shown, error);
  }
  const Fd staged(::openat(folder().fd(), file_.spare.c_str(),
                           O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                           like || content.mode ? 0600 : 0666));
  if (!staged) {
    const int error = errno;
    throwSystemError("Cannot write " + shown, error);
  }
  options_.step("fill");
  writeAll(staged.get(), content.bytes(), shown);
  std::optional<uint32_t> mode = content.mode;
  if (struct stat old{}; like && ::fstat(like.get(), &old) == 0) {
    // A file whose owner cannot be kept is written in place, so this fails only for its backup, or
    // for a move, which mv would let pass too.
    [[maybe_unused]] const int refused = ::fchown(staged.get(), old.st_uid, old.st_gid);
    copyExtendedAttributes(like.get(), staged.get(), shown);
    mode = mode.value_or(old.st_mode & ALLPERMS);
  }
  applyMode(staged, mode, shown);
  syncToDisk(staged.get(), shown);
}

void Slot::advance(const std::optional<Content>& after) {
  if (file_.inPlace && file_.before && after) {
    overwrite(*file_.before, *after);
  } else {
    trade(Direction::forward);
  }
}

/// Opens the file under a lease and checks it. A link is only checked.
Lease Slot::hold(const std::string& name, const std::string& digest, int access) const {
  const auto giveUp = std::chrono::steady_clock::now() + leasePatience;
  while (true) {
    const std::optional<tree::Stamp> stamp = folder().stamp(name, file_.path.name);
    if (stamp && stamp->kind() == tree::Kind::link && digestAt(name) == digest) return {};
    if (!stamp || stamp->kind() != tree::Kind::file) throwStale();
    Lease lease(folder().openFile(name, access, file_.path.name));
    if (!lease.file()) throwStale();
    const bool alone = !options_.leases || lease.take(access == O_RDONLY ? LeaseKind::againstWriters
                                                                         : LeaseKind::againstAll);
    if (digestOf(readFromStart(lease.file().get(), file_.path.name)) != digest) throwStale();
    if (alone && !lease.writerWaiting()) return lease;
    lease = Lease();
    if (std::chrono::steady_clock::now() > giveUp) {
      throw Failure(Fault::ioError,
                    fmt::format("Another process has {} open for writing, and its writes could be "
                                "lost. Try again once it has closed the file.",
                                file_.path.name));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

void Slot::trade(Direction direction) {
  const bool forward = direction == Direction::forward;
  const std::optional<std::string>& leaving = forward ? file_.before : file_.after;
  const bool exchanging = file_.before && file_.after;
  if (!leaving) {
    options_.step("create");
    if (move(file_.spare, name_)) return;
    throw Failure(Fault::exists, fmt::format("{} was created by someone else in the meantime. "
                                             "Read it, and patch it with its digest.",
                                             file_.path.name));
  }
  Lease outgoing = hold(name_, *leaving, O_RDONLY);
  const uint64_t checked = outgoing.file() ? inodeOf(outgoing.file()) : inodeAt(name_);
  // Nobody may see the new file until it is known to stay.
  Lease staged;
  if (forward && exchanging) {
    staged = Lease(Fd(::openat(folder().fd(), file_.spare.c_str(),
                               O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)));
    if (staged.file() && options_.leases) staged.take(LeaseKind::againstAll);
  }
  const uint64_t placed = inodeAt(file_.spare);

  options_.step("exchange");
  if (exchanging) {
    exchange();
  } else if (!move(name_, file_.spare)) {
    throwStale();
  }
  options_.step("verify");
  if (inodeAt(file_.spare) == checked &&
      (outgoing.held() ? !outgoing.writerWaiting() : digestAt(file_.spare) == leaving)) {
    outgoing_ = std::move(outgoing);
    return;
  }
  try {
    tradeBack(placed, exchanging);
  } catch (const Failure&) {
    keepSpare("what another process wrote to it");
    throw;
  }
  outgoing = Lease();
  if (staged.file()) settleStaged(std::move(staged));
  throwStale();
}

void Slot::tradeBack(uint64_t placed, bool exchanged) {
  if (!exchanged) {
    if (!move(file_.spare, name_)) keepSpare("what another process wrote to it");
    return;
  }
  // If what comes out is not what went in, it is a still newer save, and belongs in place.
  for (int attempt = 0; attempt < maxTradesBack; ++attempt) {
    const uint64_t returning = inodeAt(file_.spare);
    exchange();
    if (inodeAt(file_.spare) == placed) return;
    placed = returning;
  }
  keepSpare("what another process saved to it");
}

/// Someone may have begun to open the new file in the moment that it was in place. A reader must
/// find the truth there, and what a writer leaves must not be thrown away.
void Slot::settleStaged(Lease staged) {
  const std::string& shown = file_.path.name;
  if (!staged.held()) {
    if (digestOf(readFromStart(staged.file().get(), shown)) != file_.after) {
      keepSpare("what another process wrote to it");
    }
    return;
  }
  const std::optional<Content> truth = readDisk(folder(), name_, shown).content;
  const std::string_view bytes = bytesIn(truth).value_or("");
  replaceBytes(staged.file(), bytes, shown);
  if (!staged.writerWaiting()) return;
  staged = Lease();
  try {
    hold(file_.spare, digestOf(bytes), O_RDONLY);
  } catch (const Failure&) {
    keepSpare("what another process wrote to it");
  }
}

void Slot::overwrite(const std::string& digest, const Content& content) const {
  const std::string& shown = file_.path.name;
  const Lease lease = hold(name_, digest, O_RDWR);
  if (!lease.file()) throwStale();
  const std::string old = readFromStart(lease.file().get(), shown);
  options_.step("overwrite");
  try {
    replaceBytes(lease.file(), content.bytes(), shown);
    applyMode(lease.file(), content.mode, shown);
    syncToDisk(lease.file().get(), shown);
  } catch (const Failure&) {
    replaceBytes(lease.file(), old, shown);
    throw;
  }
}

void Slot::exchange() const {
  const int at = folder().fd();
  int error = options_.exchange ? exchangeEntries(at, file_.spare, name_) : ENOTSUP;
  if (error == ENOTSUP) {
    // A second name for the old file, where that can be had, means that its own is never missing.
    const std::string aside = asideName(file_.spare);
    const bool setAside = ::linkat(at, name_.c_str(), at, aside.c_str(), 0) == 0 ||
                          ::renameat(at, name_.c_str(), at, aside.c_str()) == 0;
    error = setAside ? 0 : errno;
    options_.step("replace");
    if (setAside && ::renameat(at, file_.spare.c_str(), at, name_.c_str()) != 0) {
      error = errno;
    }
    options_.step("mend");
    mendExchange();
  }
  if (error == ENOENT) throwStale();
  if (error != 0) throwSystemError("Cannot replace " + file_.path.name, error);
}

/// Brings an exchange by separate renames to its end, or back to its start.
void Slot::mendExchange() const {
  const std::string aside = asideName(file_.spare);
  if (inodeAt(aside) == 0 || move(aside, file_.spare) || move(aside, name_)) return;
  ::unlinkat(folder().fd(), aside.c_str(), 0);
}

/// False if `to` exists or `from` does not.
bool Slot::move(const std::string& from, const std::string& to) const {
  const int at = folder().fd();
  int error = options_.exchange ? renameExclusively(at, from, at, to) : ENOTSUP;
  if (error == ENOTSUP) {
    if (inodeAt(to) != 0) return false;
    error = ::renameat(at, from.c_str(), at, to.c_str()) == 0 ? 0 : errno;
  }
  if (error != 0 && error != EEXIST && error != ENOENT) {
    throwSystemError("Cannot write " + file_.path.name, error);
  }
  return error == 0;
}

bool Slot::advanced() const {
  mendExchange();
  if (digestAt(name_) != file_.after) return false;
  if (!file_.before) return inodeAt(file_.spare) == 0;
  if (file_.before != file_.after) return true;
  return !file_.inPlace && inodeAt(name_) != file_.inode;
}

void Slot::retreat() {
  const bool wasAdvanced = advanced();
  const std::optional<std::string> spare = digestAt(file_.spare);
  const std::optional<std::string> now = digestAt(name_);
  if (wasAdvanced && (spare || !file_.before)) {
    try {
      if (!file_.inPlace) {
        trade(Direction::back);
      } else if (const DiskFile backup = readDisk(folder(), file_.spare, file_.path.name);
                 backup.content && file_.after) {
        overwrite(*file_.after, *backup.content);
      }
      dropSpare();
      return;
    } catch (const Failure& failure) {
      notes_.emplace_back(failure.what());
    }
  } else if (now == file_.before || (spare && (spare == file_.after || !file_.before))) {
    dropSpare();  // It was never put in place.
    return;
  }
  notes_.push_back(
      fmt::format("{} was not put back as it was, because something else has changed "
                  "it since. It is now {}.",
                  file_.path.name, now ? "at digest " + *now : "missing"));
  if (spare) keepSpare("its earlier version");
}

void Slot::retire() {
  if (!file_.before || inodeAt(file_.spare) == 0) return;
  try {
    const Lease lease = hold(file_.spare, *file_.before, O_RDONLY);
    dropSpare();
  } catch (const Failure&) {
    keepSpare("the old version, which another process wrote to after it was replaced,");
  }
}

void Slot::dropSpare() const {
  options_.step("drop");
  ::unlinkat(folder().fd(), file_.spare.c_str(), 0);
}

void Slot::keepSpare(std::string_view what) {
  constexpr size_t keptNameBytes = 200;
  const std::string kept =
      fmt::format("{}.lockstep-{}.kept", utf8Prefix(name_, keptNameBytes), randomHex(3));
  if (!move(file_.spare, kept)) return;
  notes_.push_back(fmt::format("For {}, {} is kept beside it as {}.", file_.path.name, what, kept));
}

std::optional<std::string> Slot::digestAt(const std::string& name) const {
  try {
    return digestIn(readDisk(folder(), name, file_.path.name).content);
  } catch (const Failure&) {
    return "unreadable";
  }
}

/// 0 if there is no such entry.
uint64_t Slot::inodeAt(const std::string& name) const {
  const std::optional<tree::Stamp> stamp = folder().stamp(name, file_.path.name);
  return stamp ? stamp->inode : 0;
}

void Slot::throwStale() const {
  throw Failure(Fault::stale,
                fmt::format("{} changed on disk while it was being written.", file_.path.name));
}

}  // namespace lockstep::workspace
