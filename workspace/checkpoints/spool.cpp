#include "workspace/checkpoints/spool.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/digest.hpp"
#include "base/failure.hpp"

namespace lockstep::checkpoints {

Spool::Piece::Piece(std::shared_ptr<Spool> spool, uint64_t offset, uint64_t size)
    : spool_(std::move(spool)), offset_(offset), size_(size) {}

Spool::Piece::~Piece() { spool_->release(offset_, size_); }

std::string Spool::Piece::read() const {
  std::string bytes(size_, '\0');
  for (size_t done = 0; done < size_;) {
    const ssize_t count = ::pread(spool_->file_.get(), bytes.data() + done, size_ - done,
                                  static_cast<off_t>(offset_ + done));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) throwSystemError("Cannot read a checkpoint", count == 0 ? EIO : errno);
    done += static_cast<size_t>(count);
  }
  return bytes;
}

bool Spool::hasRoomFor(uint64_t size) const {
  constexpr uint64_t large = uint64_t{1} << 20;
  return bytesUsed() + size <= (size > large ? capacity_ / 2 : capacity_);
}

uint64_t Spool::bytesUsed() const {
  const std::lock_guard lock(mutex_);
  return used_;
}

std::shared_ptr<const Spool::Piece> Spool::add(std::string_view bytes) {
  if (!hasRoomFor(bytes.size())) return nullptr;
  const uint64_t offset = reserve(bytes.size());
  auto piece = std::make_shared<const Piece>(shared_from_this(), offset, bytes.size());
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count = ::pwrite(file_.get(), bytes.data() + done, bytes.size() - done,
                                   static_cast<off_t>(offset + done));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return nullptr;
    done += static_cast<size_t>(count);
  }
  return piece;
}

uint64_t Spool::reserve(uint64_t size) {
  const std::lock_guard lock(mutex_);
  if (!file_) {
    makePrivateFolders(folder_);
    const Path name = folder_ / ("spool-" + randomHex(8));
    file_ = openFile(name, O_RDWR | O_CREAT | O_EXCL);
    ::unlink(name.c_str());
  }
  used_ += size;
  const auto gap = std::find_if(gaps_.begin(), gaps_.end(),
                                [size](const auto& free) { return free.second >= size; });
  if (gap == gaps_.end()) return std::exchange(end_, end_ + size);
  const auto [offset, room] = *gap;
  gaps_.erase(gap);
  if (room > size) gaps_[offset + size] = room - size;
  return offset;
}

void Spool::release(uint64_t offset, uint64_t size) {
  if (size == 0) return;
  const std::lock_guard lock(mutex_);
  used_ -= size;
  if (const auto after = gaps_.extract(offset + size)) size += after.mapped();
  if (const auto next = gaps_.lower_bound(offset); next != gaps_.begin()) {
    if (const auto before = std::prev(next); before->first + before->second == offset) {
      offset = before->first;
      size += before->second;
      gaps_.erase(before);
    }
  }
  if (offset + size == end_) {
    end_ = offset;
  } else {
    gaps_[offset] = size;
  }
}

}  // namespace lockstep::checkpoints
