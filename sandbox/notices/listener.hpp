#pragma once

#include <memory>
#include <stop_token>
#include <thread>

#include "base/async/stream.hpp"
#include "sandbox/notices/notice.hpp"

namespace lockstep::sandbox {

/// Answers one command's notices on a thread of its own, so that a flood never reaches the loop.
class NoticeListener {
 public:
  /// `source` is the descriptor that loading the notice filter gave.
  NoticeListener(Fd source, std::shared_ptr<NoticeObserver> observer);
  NoticeListener(const NoticeListener&) = delete;
  NoticeListener& operator=(const NoticeListener&) = delete;
  /// Blocks until the observer has returned, unless `close` has been awaited.
  ~NoticeListener();

  /// Afterwards the observer hears nothing more, and a process that is left cannot change a file.
  Task<> close(std::stop_token stop);

 private:
  /// The thread's work. It ends when `stopping` becomes readable.
  static void serve(const Fd& source, const Fd& stopping, NoticeObserver& observer);

  /// Each is one end of a pipe that carries nothing, and speaks by being closed.
  Fd keepGoing_;
  std::optional<async::Stream> ended_;
  std::thread thread_;
};

}  // namespace lockstep::sandbox
