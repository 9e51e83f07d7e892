#include <sys/inotify.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <cstring>

#include "base/failure.hpp"
#include "workspace/tree/notifier.hpp"

namespace lockstep::tree {
namespace {

/// File systems that another machine or process can change behind this kernel's back.
constexpr std::array<uint32_t, 12> remoteFileSystems = {
    0x6969,      // NFS
    0x517B,      // SMB
    0xFF534D42,  // CIFS
    0xFE534D42,  // SMB 2
    0x01021997,  // 9P, as in WSL's /mnt/c
    0x65735546,  // FUSE and virtiofs
    0x00C36400,  // Ceph
    0x5346414F,  // OpenAFS
    0x6B414653,  // kAFS
    0x0BD00BD0,  // Lustre
    0x47504653,  // GPFS
    0x786F4256,  // VirtualBox shared folders
};

bool isLocal(const Path& folder) {
  struct statfs info{};
  return ::statfs(folder.c_str(), &info) == 0 &&
         std::find(remoteFileSystems.begin(), remoteFileSystems.end(),
                   static_cast<uint32_t>(info.f_type)) == remoteFileSystems.end();
}

/// Writes through mmap show only at the close.
constexpr uint32_t writeEvents = IN_MODIFY | IN_CLOSE_WRITE;

uint32_t maskFor(Interest interest) {
  if (interest == Interest::opens) return IN_OPEN | IN_ONLYDIR;
  // A change of mode can make a folder readable.
  constexpr uint32_t names = IN_CREATE | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_DELETE_SELF |
                             IN_MOVE_SELF | IN_ONLYDIR | IN_DONT_FOLLOW | IN_EXCL_UNLINK |
                             IN_MASK_ADD;
  return interest == Interest::names ? names : names | writeEvents;
}

}  // namespace

size_t Notifier::fairShare() {
  size_t limit = 8192;
  try {
    const std::string text =
        readFileIfPresent("/proc/sys/fs/inotify/max_user_watches").value_or("");
    std::from_chars(text.data(), text.data() + text.size(), limit);
  } catch (const Failure&) {
    return limit / 8;
  }
  return limit / 8;
}

std::optional<Notifier::Watch> Notifier::add(const Path& folder, Interest interest) {
  if (!isLocal(folder)) return std::nullopt;
  if (!fd_) fd_.reset(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  if (!fd_) return std::nullopt;
  const Watch watch = ::inotify_add_watch(fd_.get(), folder.c_str(), maskFor(interest));
  return watch < 0 ? std::nullopt : std::optional(watch);
}

void Notifier::remove(Watch watch) { ::inotify_rm_watch(fd_.get(), watch); }

Notifier::Batch Notifier::drain() {
  Batch batch;
  std::array<char, 16384> buffer;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  // The limit keeps a writer that outruns this reader from holding it here for ever.
  while (fd_ && !batch.overflowed) {
    const ssize_t size = ::read(fd_.get(), buffer.data(), buffer.size());
    if (size < 0 && errno == EINTR) continue;
    if (size <= 0) {
      batch.overflowed = errno != EAGAIN;
      break;
    }
    for (size_t at = 0; at < static_cast<size_t>(size);) {
      inotify_event event{};
      std::memcpy(&event, buffer.data() + at, sizeof event);
      const char* name = buffer.data() + at + sizeof event;
      at += sizeof event + event.len;
      if ((event.mask & IN_Q_OVERFLOW) != 0 || batch.notices.size() >= maxNotices) {
        batch.overflowed = true;
      } else {
        batch.notices.push_back({event.wd, std::string(name, ::strnlen(name, event.len)),
                                 (event.mask & ~writeEvents) == 0});
      }
    }
  }
  return batch;
}

}  // namespace lockstep::tree
