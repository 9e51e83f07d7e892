#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>

#include "sandbox/notices/listener.hpp"
#include "sandbox/notices/reader.hpp"

namespace lockstep::sandbox {
namespace {

constexpr int firstPauseMs = 1;
constexpr int noPause = -1;

/// The command and the thread take turns, which is several times quicker on one processor. Kernels
/// before 6.6 refuse this, and the headers may be as old.
void shareProcessorWithCommand(int source) {
  constexpr unsigned long setFlags = SECCOMP_IOW(4, __u64);
  constexpr unsigned long syncWakeUp = 1;
  ::ioctl(source, setFlags, syncWakeUp);
}

void answerOne(int source, NoticeReader& reader, NoticeObserver& observer) {
  seccomp_notif request{};
  // It fails if the caller has been interrupted meanwhile.
  if (::ioctl(source, SECCOMP_IOCTL_NOTIF_RECV, &request) != 0) return;
  std::array<uint64_t, std::size(request.data.args)> arguments{};
  std::ranges::copy(request.data.args, arguments.begin());
  int error = 0;
  try {
    const std::optional<FileNotice> notice =
        reader.read({static_cast<int>(request.pid), request.data.nr}, arguments);
    const bool wasKilled = notice && notice->kind == FileNotice::Kind::unknown &&
                           ::ioctl(source, SECCOMP_IOCTL_NOTIF_ID_VALID, &request.id) != 0;
    if (notice && !wasKilled) error = observer.before(*notice);
  } catch (const std::exception&) {
    error = EIO;
  }
  seccomp_notif_resp response{.id = request.id,
                              .error = error == NoticeObserver::carriedOut ? 0 : -error};
  if (error == 0) response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
  ::ioctl(source, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

int nextPauseMs(NoticeObserver& observer) {
  try {
    const std::optional<std::chrono::milliseconds> pause = observer.idle();
    return pause ? static_cast<int>(pause->count()) : noPause;
  } catch (const std::exception&) {
    return noPause;
  }
}

}  // namespace

void NoticeListener::serve(const Fd& source, const Fd& stopping, NoticeObserver& observer) {
  // An answer that a signal interrupted would leave its call waiting for ever.
  sigset_t all;
  sigfillset(&all);
  ::pthread_sigmask(SIG_BLOCK, &all, nullptr);
  shareProcessorWithCommand(source.get());
  NoticeReader reader;
  int pauseMs = noPause;
  while (true) {
    std::array<pollfd, 2> waited{{{source.get(), POLLIN}, {stopping.get(), POLLIN}}};
    const int ready = ::poll(waited.data(), waited.size(), pauseMs);
    if (waited[1].revents != 0 || (waited[0].revents & POLLHUP) != 0) return;
    if ((waited[0].revents & POLLIN) != 0) {
      answerOne(source.get(), reader, observer);
      pauseMs = firstPauseMs;
    } else if (ready == 0) {
      pauseMs = nextPauseMs(observer);
    }
  }
}

}  // namespace lockstep::sandbox
