#pragma once

#include <sys/stat.h>

#include <string>
#include <string_view>

/// The system calls that differ between platforms. Those that return an `int` give 0 or an `errno`,
/// which is `ENOTSUP` if the system or the file system has no such call.
namespace lockstep::workspace {

/// Swaps two entries of a folder atomically.
int exchangeEntries(int folder, const std::string& first, const std::string& second);
/// Fails with `EEXIST` rather than replace `to`.
int renameExclusively(int folder, const std::string& from, int toFolder, const std::string& to);

/// Whom a lease makes wait in `open` until it is released.
enum class LeaseKind { none, againstWriters, againstAll };

/// Fails with `EAGAIN` while one of those has the file open. `none` releases it.
int setLease(int file, LeaseKind kind);
/// Whether someone who wants to write is waiting for the lease.
bool writerIsWaiting(int file);

/// Copies extended attributes and access lists, as far as this user may set them.
void copyExtendedAttributes(int from, int to, std::string_view shown);

/// As `syncToDisk`, but need not wait for the file's times to be stored.
void syncData(int file, std::string_view shown);

timespec changeTimeOf(const struct stat& status);

}  // namespace lockstep::workspace
