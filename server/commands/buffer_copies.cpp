#include "server/commands/buffer_copies.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "base/digest.hpp"
#include "base/failure.hpp"

namespace lockstep::commands {
namespace {

void writeCopy(const Path& file, const edits::UnsavedBuffer& buffer) {
  using std::chrono::duration_cast;
  const auto sinceEpoch = buffer.changedAt.time_since_epoch();
  const auto seconds = duration_cast<std::chrono::seconds>(sinceEpoch);
  const timespec changed{seconds.count(),
                         duration_cast<std::chrono::nanoseconds>(sinceEpoch - seconds).count()};
  const std::array<timespec, 2> times = {changed, changed};
  const auto mode = static_cast<mode_t>(buffer.content.mode.value_or(0644) & 0777);

  writePrivateFile(file, buffer.content.bytes(), Durability::cached);
  if (::chmod(file.c_str(), mode) != 0 ||
      ::utimensat(AT_FDCWD, file.c_str(), times.data(), 0) != 0) {
    throwSystemError("Cannot copy an unsaved buffer");
  }
}

void touchFile(const Path& path) {
  ::utimensat(AT_FDCWD, path.c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
}

}  // namespace

Task<std::vector<sandbox::Overlay>> BufferCopies::show(std::vector<edits::UnsavedBuffer> buffers,
                                                       Path folder) {
  const async::Mutex::Guard guard = co_await writing_.lock();
  std::vector<sandbox::Overlay> overlays;
  for (const edits::UnsavedBuffer& buffer : buffers) {
    const Path real = buffer.path.absolute();
    const Copy copy{
        folder / digestOf(real.native()),
        fmt::format("{} {} {}", buffer.content.digest(), buffer.content.mode.value_or(0),
                    buffer.changedAt.time_since_epoch().count())};
    discarded_.erase(real);
    if (copies_[real].stamp != copy.stamp) {
      co_await async::offload([&] { writeCopy(copy.file, buffer); });
      copies_[real] = copy;
    }
    overlays.push_back({copy.file, real});
  }
  co_return overlays;
}

void BufferCopies::bufferEnded(const Path& real, edits::BufferEnd end) {
  // The copy stays until the server ends: a command that is starting may be about to mount it.
  if (copies_.erase(real) == 0 || end == edits::BufferEnd::saved) return;
  discarded_.insert(real);
  touchFile(real);
}

void BufferCopies::commandEnded(const std::vector<sandbox::Overlay>& overlays) {
  for (const sandbox::Overlay& overlay : overlays) {
    if (discarded_.contains(overlay.target)) touchFile(overlay.target);
  }
}

void BufferCopies::discardAll() {
  for (const auto& [real, copy] : copies_) touchFile(real);
  copies_.clear();
}

}  // namespace lockstep::commands
