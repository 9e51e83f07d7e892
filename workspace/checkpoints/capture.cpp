#include "workspace/checkpoints/capture.hpp"

#include <fmt/format.h>

#include "base/failure.hpp"
#include "workspace/checkpoints/file_table.hpp"

namespace lockstep::checkpoints {
namespace {

Version committedVersion(const ScannedFile& file, const git::ObjectId& blob, uint64_t size) {
  return {.id = blob,
          .mode = modeOf(file.stamp),
          .size = size,
          .repository = file.checkout->repository()};
}

}  // namespace

Version Capturer::lost(const tree::Stamp& stamp, Loss loss) {
  return {.id = git::ObjectId::ofBlob(fmt::format("stamp {} {}", stamp.inode, stamp.modified)),
          .mode = modeOf(stamp),
          .size = stamp.size,
          .loss = loss};
}

Version Capturer::copyOf(std::string_view bytes, uint32_t mode) const {
  Version version{.id = git::ObjectId::ofBlob(bytes), .mode = mode, .size = bytes.size()};
  if (bytes.size() > fileLimit_) {
    version.loss = Loss::tooLarge;
  } else {
    version.copy = spool_->add(bytes);
    if (!version.copy) version.loss = Loss::storeFull;
  }
  return version;
}

bool Capturer::hasRoomFor(const ScannedFile& file) const {
  // The first scan leaves a quarter free for what commands will write.
  const uint64_t size = file.stamp.size;
  return spool_->hasRoomFor(size) &&
         (!file.initial || spool_->bytesUsed() + size <= spool_->capacity() / 4 * 3);
}

std::optional<Version> Capturer::capture(const ScannedFile& file) const {
  if (file.sensitive) return lost(file.stamp, Loss::sensitive);
  if (file.stamp.size > fileLimit_) return lost(file.stamp, Loss::tooLarge);
  if (file.committed && file.presumeCommitted) {
    return committedVersion(file, *file.committed, file.stamp.size);
  }
  if (!file.committed && !hasRoomFor(file)) {
    return lost(file.stamp, Loss::storeFull);
  }

  std::optional<std::string> bytes;
  try {
    bytes = file.folder.read(file.name, file.stamp, fileLimit_);
  } catch (const Failure& failure) {
    return lost(file.stamp, failure.fault() == Fault::tooLarge ? Loss::tooLarge : Loss::unreadable);
  }
  if (!bytes) return std::nullopt;
  if (file.committed && git::ObjectId::ofBlob(*bytes) == file.committed) {
    return committedVersion(file, *file.committed, bytes->size());
  }
  return hasRoomFor(file) ? copyOf(*bytes, modeOf(file.stamp)) : lost(file.stamp, Loss::storeFull);
}

std::optional<Version> Capturer::captureLatest(ScannedFile& file) const {
  // A file that is written without pause, such as a log, would never hold still.
  constexpr int mostReads = 3;
  for (int reads = 1;; ++reads) {
    std::optional<Version> version = capture(file);
    if (file.initial || reads == mostReads) return version;
    const std::optional<tree::Stamp> now = file.folder.stamp(file.name);
    if (!now || *now == file.stamp || now->kind() != file.stamp.kind()) return version;
    file.stamp = *now;
  }
}

}  // namespace lockstep::checkpoints
