#include "server/index/replacement.hpp"

#include <chrono>
#include <memory>
#include <optional>

#include "base/async/scope.hpp"
#include "base/async/stream.hpp"
#include "base/async/sync.hpp"
#include "base/failure.hpp"
#include "workspace/tree/folder.hpp"
#include "workspace/tree/notifier.hpp"

namespace lockstep::index {
namespace {

/// Notices make it prompt; the clock covers folders that have no watch, or are replaced themselves.
Task<> awaitNotice(tree::Notifier& notifier, std::stop_token stop) {
  constexpr std::chrono::milliseconds interval(200);
  if (notifier.fd() < 0) {
    co_await async::sleep(interval, stop);
    co_return;
  }
  async::Stream stream(Fd::duplicate(notifier.fd()));
  const async::Deadline deadline(stop, interval);
  try {
    co_await stream.readable(deadline.token());
  } catch (const Cancelled&) {
    async::throwIfCancelled(stop);
  }
  notifier.drain();
}

std::optional<Path> firstReplaced(const std::vector<SensitivePath>& paths) {
  for (const SensitivePath& path : paths) {
    const std::optional<tree::Stamp> stamp = tree::Stamp::of(path.path);
    if (stamp && stamp->inode != path.inode) return path.path;
  }
  return std::nullopt;
}

Task<Path> watchPaths(tree::Notifier& notifier, const std::vector<SensitivePath>& paths,
                      std::stop_token stop) {
  for (const SensitivePath& path : paths) {
    notifier.add(path.path.parent_path(), tree::Interest::names);
  }
  while (true) {
    if (std::optional<Path> replaced = firstReplaced(paths)) co_return std::move(*replaced);
    co_await awaitNotice(notifier, stop);
  }
}

/// Closing an inotify descriptor sleeps for milliseconds.
Task<> closeOffTheLoop(std::shared_ptr<tree::Notifier> notifier) {
  co_await async::offload([&] { *notifier = {}; });
}

}  // namespace

Task<Path> awaitReplacement(std::vector<SensitivePath> paths, std::stop_token stop) {
  const auto notifier = std::make_shared<tree::Notifier>();
  Path replaced =
      co_await async::onFailure(watchPaths(*notifier, paths, stop), closeOffTheLoop(notifier));
  // A replaced file is open to the command until the caller ends it, so that must not wait.
  async::detach(closeOffTheLoop(notifier));
  co_return replaced;
}

}  // namespace lockstep::index
