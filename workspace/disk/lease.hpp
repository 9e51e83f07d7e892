#pragma once

#include <cerrno>
#include <utility>

#include "base/fd.hpp"
#include "workspace/disk/platform.hpp"

namespace lockstep::workspace {

/// An open file, and the lease on it if one could be had.
class Lease {
 public:
  Lease() = default;
  explicit Lease(Fd file) : file_(std::move(file)) {}
  Lease(Lease&& other) noexcept { *this = std::move(other); }
  Lease& operator=(Lease&& other) noexcept {
    std::swap(file_, other.file_);
    std::swap(held_, other.held_);
    return *this;
  }
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() {
    // Closing alone would keep the lease while a child that has not reached exec shares the file.
    if (held_) setLease(file_.get(), LeaseKind::none);
  }

  /// False if it is refused because someone has the file open. Where there are no leases it is
  /// true, and none is `held`.
  bool take(LeaseKind kind) {
    const int error = setLease(file_.get(), kind);
    held_ = error == 0;
    return held_ || error == ENOTSUP;
  }

  const Fd& file() const { return file_; }
  bool held() const { return held_; }
  bool writerWaiting() const { return held_ && writerIsWaiting(file_.get()); }

 private:
  Fd file_;
  bool held_ = false;
};

}  // namespace lockstep::workspace
