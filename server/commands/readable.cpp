#include "server/commands/readable.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/failure.hpp"
#include "server/commands/access.hpp"

namespace lockstep::commands {
namespace {

using sandbox::Region;

/// A command has its own of these, and the host's would describe the server.
const std::vector<Path>& kernelFolders() {
  static const std::vector<Path> folders = {"/proc", "/dev"};
  return folders;
}

const Region* innermostRegion(const std::vector<Region>& regions, const Path& path) {
  const auto found = std::find_if(regions.rbegin(), regions.rend(),
                                  [&](const Region& one) { return isWithin(path, one.path); });
  return found == regions.rend() ? nullptr : &*found;
}

Path onHost(const Region* region, const Path& seen) {
  if (region == nullptr || region->kind != Region::Kind::replaced) return seen;
  return seen == region->path ? region->source
                              : region->source / seen.lexically_relative(region->path);
}

std::optional<Path> followLinks(const std::vector<Region>& regions, const Path& path) {
  constexpr int mostLinks = 40;
  std::vector<Path> pending;
  const auto push = [&](const Path& more) {
    const std::vector<Path> parts(more.begin(), more.end());
    pending.insert(pending.end(), parts.rbegin(), parts.rend());
  };
  push(path);
  Path seen = "/";
  for (int links = 0; !pending.empty();) {
    const Path part = std::move(pending.back());
    pending.pop_back();
    if (part.empty() || part == ".") continue;
    // The part "/", which an absolute path starts with, replaces all before it.
    seen = part == ".." ? seen.parent_path() : seen / part;
    const Region* region = innermostRegion(regions, seen);
    if (withinAny(seen, kernelFolders())) return std::nullopt;
    if (region != nullptr && !region->showsHost() && region->kind != Region::Kind::replaced)
      continue;
    std::error_code notLink;
    const Path target = std::filesystem::read_symlink(onHost(region, seen), notLink);
    if (notLink) continue;
    if (++links > mostLinks) return std::nullopt;
    seen = seen.parent_path();
    push(target);
  }
  return seen;
}

/// A folder that no command can swap for a link. Below it, the file tools follow none.
Path fixedFolder(const std::vector<Region>& regions, const Region* region) {
  if (region->kind == Region::Kind::replaced) return region->source;
  while (region->parent && regions[*region->parent].showsHost()) region = &regions[*region->parent];
  std::error_code error;
  return is_directory(region->path, error) ? region->path : region->path.parent_path();
}

}  // namespace

std::optional<ReadablePlace> findReadable(const std::vector<Region>& regions, const Path& path) {
  const std::optional<Path> seen = followLinks(regions, path);
  const Region* region = seen ? innermostRegion(regions, *seen) : nullptr;
  if (!seen || region == nullptr) return std::nullopt;
  if (region->kind == Region::Kind::hidden) {
    throw Failure(Fault::sensitivePath,
                  fmt::format("{} may hold secrets, so it is hidden from commands and from the "
                              "file tools. Ask the user for what you need from it.",
                              path.native()));
  }
  const Path real = onHost(region, *seen);
  std::error_code error;
  // If the box's own folder lacks it, the path most likely meant the user's, which is not shown.
  const bool shown = region->showsHost() || (region->kind == Region::Kind::replaced &&
                                             std::filesystem::exists(real, error));
  if (!shown) return std::nullopt;

  const Path root = fixedFolder(regions, region);
  ReadablePlace place{{root, real == root ? "" : real.lexically_relative(root).string(), *seen},
                      kernelFolders()};
  for (const Region& inner : regions) {
    if (inner.showsHost() || inner.path == *seen || !isWithin(inner.path, *seen)) continue;
    place.hidden.push_back(onHost(region, inner.path));
  }
  return place;
}

}  // namespace lockstep::commands
