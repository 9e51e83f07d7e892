#pragma once

#include <span>

#include "sandbox/notices/notice.hpp"

/// The system calls that send notices, for both the filter and the reader. Linux only.
namespace lockstep::sandbox {

/// Which of a call's arguments name a file. -1 means that it has no such argument.
struct PathArguments {
  /// A descriptor: the folder that a relative path starts from, or with no path the file itself.
  int base = -1;
  int path = -1;

  bool exist() const { return base >= 0 || path >= 0; }
};

struct NoticedCall {
  /// What the argument `flags` holds.
  enum class Flags { none, open, openHow, rename, unlink, link, at };

  /// Negative if this architecture has no such call.
  int number;
  FileNotice::Kind kind;
  PathArguments path;
  PathArguments source;
  Flags meaning = Flags::none;
  unsigned flags = 0;
};

std::span<const NoticedCall> noticedCalls();

}  // namespace lockstep::sandbox
