#pragma once

#include <sys/stat.h>

#include <optional>
#include <string>
#include <string_view>

#include "workspace/disk/content.hpp"

/// Access to the workspace by handles. No call here follows a link below a root, so one that is
/// swapped in after a path was resolved and judged cannot lead anywhere else.
namespace lockstep::workspace {

/// Gives no descriptor if the folder does not exist. Throws `outsideWorkspace` at a link.
Fd openFolder(const Path& root, std::string_view relative);

/// What precedes the last slash, or nothing.
std::string_view folderOf(std::string_view relative);

/// In the calls below, `shown` stands for the entry in errors.
std::optional<struct stat> statEntry(int folder, const std::string& name, std::string_view shown);

/// Opens a file without ever waiting on a FIFO. Gives no descriptor if it is gone or is a link.
Fd openEntry(int folder, const std::string& name, int access, std::string_view shown);

/// For reading. Gives no descriptor unless it is a regular file.
Fd openRegular(const RootedPath& path);

/// As `readDisk`.
DiskFile readEntry(int folder, const std::string& name, std::string_view shown);

/// The bytes of an open regular file, from its start.
std::string readOpenFile(int file, std::string_view shown);

}  // namespace lockstep::workspace
