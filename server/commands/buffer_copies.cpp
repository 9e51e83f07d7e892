#include "server/commands/buffer_copies.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "base/failure.hpp"
#include "workspace/paths/small_file.hpp"

namespace lockstep::commands {
namespace {

std::string versionOf(const edits::UnsavedBuffer& buffer) {
  return fmt::format("{} {} {}", buffer.content.digest(), buffer.content.mode.value_or(0),
                     buffer.changedAt.time_since_epoch().count());
}

/// In place, since a mount holds on to the inode.
void writeCopy(BufferCopy& copy, const edits::UnsavedBuffer& buffer) {
  const Path& file = copy.file;
  using std::chrono::duration_cast;
  const auto sinceEpoch = buffer.changedAt.time_since_epoch();
  const auto seconds = duration_cast<std::chrono::seconds>(sinceEpoch);
  const timespec changed{seconds.count(),
                         duration_cast<std::chrono::nanoseconds>(sinceEpoch - seconds).count()};
  const std::array<timespec, 2> times = {changed, changed};
  const auto mode = static_cast<mode_t>(buffer.content.mode.value_or(0644) & 0777);

  copy.version.clear();
  ::chmod(file.c_str(), S_IRUSR | S_IWUSR);
  writeAll(openFile(file, O_WRONLY | O_CREAT | O_TRUNC).get(), buffer.content.bytes(),
           "the copy of an unsaved buffer");
  if (::chmod(file.c_str(), mode) != 0 ||
      ::utimensat(AT_FDCWD, file.c_str(), times.data(), 0) != 0) {
    throwSystemError("Cannot copy an unsaved buffer");
  }
  copy.path = buffer.path;
  copy.bytes = buffer.content.sharedBytes();
  copy.version = versionOf(buffer);
  copy.written = tree::Stamp::of(file);
}

void touchFile(const Path& path) {
  ::utimensat(AT_FDCWD, path.c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
}

}  // namespace

BufferCopy::~BufferCopy() { ::unlink(file.c_str()); }

Task<BufferCopyList> BufferCopies::show(std::vector<edits::UnsavedBuffer> buffers, Path folder) {
  BufferCopyList shown;
  if (buffers.empty()) co_return shown;
  const async::Mutex::Guard guard = co_await writing_.lock();
  shown.reserve(buffers.size());
  for (const edits::UnsavedBuffer& buffer : buffers) {
    const std::string real = buffer.path.absolute();
    discarded_.erase(real);
    std::shared_ptr<BufferCopy>& copy = copies_[real];
    if (copy.use_count() != 1) {
      copy = std::make_shared<BufferCopy>();
      copy->file = folder / std::to_string(++made_);
    }
    shown.push_back(copy);
  }
  co_await async::offload([&] {
    makePrivateFolders(folder);
    for (size_t index = 0; index < shown.size(); ++index) {
      BufferCopy& copy = *shown[index];
      if (copy.version != versionOf(buffers[index]) || copy.written != tree::Stamp::of(copy.file)) {
        writeCopy(copy, buffers[index]);
      }
    }
  });
  co_return shown;
}

void BufferCopies::bufferEnded(const Path& real, edits::BufferEnd end) {
  if (copies_.erase(real) == 0 || end == edits::BufferEnd::saved) return;
  discarded_.insert(real);
  touchFile(real);
}

Task<std::vector<ChangedCopy>> BufferCopies::commandEnded(BufferCopyList copies) {
  std::vector<ChangedCopy> changes;
  if (copies.empty()) co_return changes;
  for (const std::shared_ptr<BufferCopy>& copy : copies) {
    if (discarded_.contains(copy->path.absolute())) touchFile(copy->path.absolute());
  }
  co_await async::offload([&] {
    for (const std::shared_ptr<BufferCopy>& copy : copies) {
      const std::optional<tree::Stamp> now = tree::Stamp::of(copy->file);
      if (copy->written == now) continue;
      const bool changedMode =
          now && copy->written && ((now->mode ^ copy->written->mode) & S_IXUSR) != 0;
      ::chmod(copy->file.c_str(), S_IRUSR | S_IWUSR);
      std::optional<std::string> bytes =
          workspace::readSmallFile(copy->file, workspace::LastLink::keep, workspace::maxFileBytes);
      if (changedMode || bytes != *copy->bytes) {
        changes.push_back({copy->path, copy->bytes, std::move(bytes), changedMode});
      }
    }
  });
  co_return changes;
}

void BufferCopies::discardAll() {
  for (const auto& [real, copy] : copies_) touchFile(real);
  copies_.clear();
}

}  // namespace lockstep::commands
