#pragma once

#include <string>
#include <string_view>
#include <utility>

namespace lockstep {

/// Owns one file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept {
    reset(other.release());
    return *this;
  }
  Fd(const Fd&) = delete;
  Fd& operator=(const Fd&) = delete;
  ~Fd() { reset(); }

  /// A close-on-exec duplicate of a descriptor that someone else owns.
  static Fd duplicate(int fd);

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  int release() { return std::exchange(fd_, -1); }
  void reset(int fd = -1);

 private:
  int fd_ = -1;
};

/// Both ends are close-on-exec.
struct Pipe {
  Fd read;
  Fd write;

  static Pipe open();
};

/// Blocking I/O that finishes short transfers. `name` stands for the file in errors.
void writeAll(int fd, std::string_view bytes, std::string_view name);
std::string readAll(int fd, std::string_view name);
/// Reads a regular file from its start, wherever its offset was.
std::string readFromStart(int fd, std::string_view name);

/// Returns once the file's or folder's content would survive a power cut.
void syncToDisk(int fd, std::string_view name);

/// How many descriptors the process may have. The first call raises the usual 256 or 1,024, which a
/// long day's sessions would use up, as far as 10,240.
size_t descriptorLimit();

}  // namespace lockstep
