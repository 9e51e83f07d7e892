#include "workspace/disk/content.hpp"

#include "base/digest.hpp"
#include "base/failure.hpp"
#include "workspace/disk/folder.hpp"
#include "workspace/paths/glob.hpp"

namespace lockstep::workspace {
namespace {

constexpr std::string_view stagingPrefix = ".lockstep-";
constexpr std::string_view stagingSuffix = ".tmp";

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
  const Fd folder = openFolder(path.root, folderOf(path.relative));
  if (!folder) return {};
  const std::string name(path.relative.empty() ? "." : lastName(path.relative));
  return readEntry(folder.get(), name, path.name);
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
