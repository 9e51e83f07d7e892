#include <seccomp.h>

#include <vector>

#include "sandbox/notices/calls.hpp"

namespace lockstep::sandbox {

std::span<const NoticedCall> noticedCalls() {
  using enum FileNotice::Kind;
  using Flags = NoticedCall::Flags;
  static const std::vector<NoticedCall> calls = [] {
    const auto number = seccomp_syscall_resolve_name;
    // Newer than some libseccomp. Calls since openat2 are numbered alike on every architecture.
    const int fchmodat2 = number("openat2") + 15;
    std::vector<NoticedCall> all = {
        {number("openat"), write, {0, 1}, {}, Flags::open, 2},
        {number("open"), write, {-1, 0}, {}, Flags::open, 1},
        {number("openat2"), write, {0, 1}, {}, Flags::openHow, 2},
        {number("creat"), write, {-1, 0}},
        {number("truncate"), write, {-1, 0}},
        {number("truncate64"), write, {-1, 0}},
        {number("unlinkat"), remove, {0, 1}, {}, Flags::unlink, 2},
        {number("unlink"), remove, {-1, 0}},
        {number("rename"), rename, {-1, 1}, {-1, 0}},
        {number("renameat"), rename, {2, 3}, {0, 1}},
        {number("renameat2"), rename, {2, 3}, {0, 1}, Flags::rename, 4},
        {number("link"), link, {-1, 1}, {-1, 0}},
        {number("linkat"), link, {2, 3}, {0, 1}, Flags::link, 4},
        {number("symlink"), create, {-1, 1}},
        {number("symlinkat"), create, {1, 2}},
        {number("mknod"), create, {-1, 0}},
        {number("mknodat"), create, {0, 1}},
        {number("chmod"), changeMode, {-1, 0}},
        {number("fchmod"), changeMode, {0, -1}},
        {number("fchmodat"), changeMode, {0, 1}},
        {fchmodat2, changeMode, {0, 1}, {}, Flags::at, 3},
        {number("mkdir"), makeFolder, {-1, 0}},
        {number("mkdirat"), makeFolder, {0, 1}},
        {number("rmdir"), removeFolder, {-1, 0}},
    };
    std::erase_if(all, [](const NoticedCall& call) { return call.number < 0; });
    return all;
  }();
  return calls;
}

}  // namespace lockstep::sandbox
