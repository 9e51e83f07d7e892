#include "workspace/disk/content.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include "base/digest.hpp"
#include "base/failure.hpp"

namespace lockstep::workspace {
namespace {

constexpr std::string_view stagingPrefix = ".lockstep-";
constexpr std::string_view stagingSuffix = ".tmp";

std::string_view kindName(uint32_t mode) {
  if (S_ISFIFO(mode)) return "a FIFO";
  return S_ISSOCK(mode) ? "a socket" : "a device";
}

void requireReadable(const tree::Stamp& stamp, std::string_view shown) {
  if (stamp.kind() == tree::Kind::folder) {
    throw Failure(Fault::unsupported,
                  fmt::format("{} is a folder, not a file. Use list_files to see into it.", shown));
  }
  if (stamp.kind() != tree::Kind::file) {
    throw Failure(Fault::unsupported, fmt::format("{} is {}, not a regular file, so it cannot be "
                                                  "read or edited.",
                                                  shown, kindName(stamp.mode)));
  }
  if (stamp.size > maxFileBytes) {
    throw Failure(Fault::tooLarge,
                  fmt::format("{} has {} bytes, over the limit of {} MiB. Use a command such as "
                              "head or grep on it.",
                              shown, stamp.size, maxFileBytes >> 20));
  }
}

}  // namespace

Content::Content(std::string bytes)
    : bytes_(std::make_shared<const std::string>(std::move(bytes))), digest_(digestOf(*bytes_)) {}

std::optional<std::string> digestIn(const std::optional<Content>& content) {
  return content ? std::optional(content->digest()) : std::nullopt;
}

std::optional<std::string_view> bytesIn(const std::optional<Content>& content) {
  return content ? std::optional<std::string_view>(content->bytes()) : std::nullopt;
}

DiskFile readDisk(const RootedPath& path) {
  const std::optional<tree::Folder> folder = tree::Folder::holding(path.root, path.relative);
  if (!folder) return {};
  const std::string name(path.relative.empty() ? "." : tree::baseName(path.relative));
  return readDisk(*folder, name, path.name);
}

DiskFile readDisk(const tree::Folder& folder, const std::string& name, std::string_view shown) {
  constexpr int maxAttempts = 200;
  for (int attempt = 0; attempt < maxAttempts; ++attempt) {
    std::optional<tree::Stamp> stamp = folder.stamp(name, shown);
    if (!stamp) return {};
    if (stamp->kind() == tree::Kind::link) {
      std::optional<std::string> target = folder.linkTarget(name);
      if (!target) continue;
      Content link(std::move(*target));
      link.symlink = true;
      link.changedAt = stamp->changedAt();
      return {std::move(link), 1};
    }
    // Before opening, which for a device can have effects; and after, in case it was replaced.
    requireReadable(*stamp, shown);
    const Fd file = folder.openFile(name, O_RDONLY, shown);
    stamp = tree::Stamp::of(file);
    if (!stamp) continue;
    requireReadable(*stamp, shown);
    Content content(readAll(file.get(), shown));
    content.mode = stamp->mode & ALLPERMS;
    content.changedAt = tree::Stamp::of(file).value_or(*stamp).changedAt();
    return {std::move(content), stamp->links};
  }
  throw Failure(Fault::ioError, fmt::format("{} keeps being replaced. Try again later.", shown));
}

Fd openRegular(const RootedPath& path) {
  const std::optional<tree::Folder> folder = tree::Folder::holding(path.root, path.relative);
  if (!folder) return {};
  const std::string name(tree::baseName(path.relative));
  const std::optional<tree::Stamp> stamp = folder->stamp(name, path.name);
  if (!stamp || stamp->kind() != tree::Kind::file) return {};
  return folder->openFile(name, O_RDONLY, path.name);
}

void setMode(const RootedPath& path, uint32_t mode) {
  const Fd file = openRegular(path);
  if (!file || ::fchmod(file.get(), mode) == 0) return;
  const int error = errno;
  throwSystemError("Cannot set the mode of " + path.name, error);
}

bool isStagingName(std::string_view name) {
  return name.starts_with(stagingPrefix) && name.ends_with(stagingSuffix);
}

std::string newStagingName() {
  return std::string(stagingPrefix).append(randomHex(8)).append(stagingSuffix);
}

}  // namespace lockstep::workspace
