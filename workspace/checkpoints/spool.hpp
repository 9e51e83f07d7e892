#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "base/files.hpp"

namespace lockstep::checkpoints {

/// Copies of files that have not changed yet, in case they do. They share one nameless file, so
/// making them is quick, and nothing is left behind however the process ends.
class Spool : public std::enable_shared_from_this<Spool> {
 public:
  /// Its space is used again once it is destroyed.
  class Piece {
   public:
    Piece(std::shared_ptr<Spool> spool, uint64_t offset, uint64_t size);
    Piece(const Piece&) = delete;
    Piece& operator=(const Piece&) = delete;
    ~Piece();

    std::string read() const;

   private:
    std::shared_ptr<Spool> spool_;
    uint64_t offset_;
    uint64_t size_;
  };

  /// Hold it in a `shared_ptr`. The file is made in `folder` when it is first needed.
  Spool(Path folder, uint64_t capacity) : folder_(std::move(folder)), capacity_(capacity) {}

  /// Large files may fill only half of it, so that they cannot crowd out source code.
  bool hasRoomFor(uint64_t size) const;
  /// Null if there is no room, here or on the disk.
  std::shared_ptr<const Piece> add(std::string_view bytes);
  uint64_t bytesUsed() const;
  uint64_t capacity() const { return capacity_; }

 private:
  uint64_t reserve(uint64_t size);
  void release(uint64_t offset, uint64_t size);

  Path folder_;
  uint64_t capacity_;
  mutable std::mutex mutex_;
  Fd file_;
  uint64_t used_ = 0;
  uint64_t end_ = 0;
  /// Offset to size. No two touch.
  std::map<uint64_t, uint64_t> gaps_;
};

}  // namespace lockstep::checkpoints
