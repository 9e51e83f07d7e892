#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "base/fd.hpp"
#include "sandbox/notices/calls.hpp"

namespace lockstep::sandbox {

/// Turns the stopped calls of one command into notices, by reading its memory and /proc. Linux
/// only.
class NoticeReader {
 public:
  using Arguments = std::span<const uint64_t>;

  /// Nothing if the call cannot change a file that has a name.
  std::optional<FileNotice> read(const Caller& caller, Arguments arguments);

 private:
  /// Thrown when the caller may not be looked into.
  struct Unreadable {};

  std::optional<FileNotice> decode(const NoticedCall& call, Arguments arguments);
  /// False if the address is not the caller's.
  bool copyFrom(uint64_t address, std::span<char> into) const;
  std::string textAt(uint64_t address) const;
  /// These return nothing for what has no path, such as a pipe.
  std::string pathOf(const PathArguments& which, Arguments arguments, bool followLast);
  std::string pathOfDescriptor(int descriptor) const;
  std::string resolve(std::string folder, std::string path, bool followLast);
  std::string realFolder(const std::string& path);
  int root();

  int thread_ = 0;
  /// The command's own root, which it cannot change.
  Fd root_;
};

}  // namespace lockstep::sandbox
