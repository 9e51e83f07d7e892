#include "sandbox/docker/plan.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/failure.hpp"
#include "sandbox/layout.hpp"
#include "sandbox/private_folder.hpp"

namespace lockstep::sandbox::docker {
namespace {

#ifdef O_PATH
constexpr int pinFlags = O_PATH;
#else
constexpr int pinFlags = O_RDONLY | O_NONBLOCK;
#endif

constexpr const char* emptyFile = "empty";
constexpr const char* emptyFolder = "empty-folder";

[[noreturn]] void throwSwapped(const Path& path) {
  throw Failure(Fault::sandboxUnavailable,
                path.string() + " changed while the container was being set up. Try again.");
}

/// The root stays where it is if something else that is mounted depends on its place.
bool canMove(const Path& root, const Path& workDir, const std::vector<Region>& regions,
             const Path& home) {
  if (workDir.empty() || isWithin(home, root) || isWithin("/tmp", root)) return false;
  return std::ranges::none_of(regions, [&](const Region& region) {
    if (isWithin(region.path, root)) return false;
    const bool gitDirectory = std::ranges::count(region.path, Path(".git")) != 0;
    return isWithin(region.path, workDir) ||
           (region.showsHost() &&
            (gitDirectory || isWithin(root, region.path) || isWithin(workDir, region.path)));
  });
}

/// Both engines read `--mount` as a line of comma-separated values.
std::string mountField(std::string_view name, const Path& path) {
  std::string field = fmt::format("\"{}=", name);
  for (const char byte : path.native()) field.append(byte == '"' ? 2 : 1, byte);
  return field + '"';
}

/// Left to the engine, one in the box's own folders would be root's, or follow a command's link.
void makePrivateMountPoint(const Mount& mount, const std::vector<Mount>& all) {
  const Mount* around = nullptr;
  for (const Mount& other : all) {
    if (other.target == mount.target || !isWithin(mount.target, other.target)) continue;
    if (around == nullptr || isWithin(other.target, around->target)) around = &other;
  }
  if (around == nullptr || !around->original.empty()) return;
  const Path relative = mount.target.lexically_relative(around->target);
  if (std::filesystem::is_directory(mount.source)) {
    makeFolderBeneath(around->source, relative);
  } else {
    touchBeneath(around->source, relative);
  }
}

}  // namespace

std::vector<Region> Plan::regionsFor(Policy policy, const Host& host, const BoxOptions& box) {
  using enum Region::Kind;
  policy.toolchains.clear();
  return layOut(policy, {{replaced, "/tmp", box.temporary}, {replaced, host.home, box.home}});
}

Plan::Plan(const Policy& policy, const Host& host, const BoxOptions& box, const Path& workDir)
    : hostNetwork_(policy.hostNetwork), storage_(host.storage) {
  using enum Region::Kind;
  if (policy.roots.empty()) throw Failure(Fault::sandboxUnavailable, "No folder is open.");
  const std::vector<Region> regions = regionsFor(policy, host, box);
  const Path& root = policy.roots.front();
  const Path place = canMove(root, workDir, regions, host.home) ? workDir : root;
  inward_ = Translation(root, place);

  for (const Region& region : regions) {
    if (region.kind == replaced) {
      mounts_.push_back({region.source, region.path, true});
      continue;
    }
    struct stat status{};
    // An engine would make what is missing, in the user's tree.
    if (::lstat(region.path.c_str(), &status) != 0) continue;
    if (S_ISLNK(status.st_mode)) throwSwapped(region.path);
    const Path mask = storage_ / (S_ISDIR(status.st_mode) ? emptyFolder : emptyFile);
    std::string target = region.path;
    if (isWithin(region.path, root)) target.replace(0, root.native().size(), place.native());
    mounts_.push_back({region.kind == hidden ? mask : region.source, target,
                       region.kind == writable, region.path, status.st_ino});
  }
}

bool Plan::shows(const Path& path) const {
  return std::ranges::any_of(mounts_, [&](const Mount& mount) {
    return !mount.original.empty() && isWithin(path, mount.original);
  });
}

std::vector<std::string> Plan::realise() {
  constexpr size_t mostPins = 128;
  makePrivateFolders(storage_ / emptyFolder);
  openFile(storage_ / emptyFile, O_RDONLY | O_CREAT);
  std::vector<std::string> words = {hostNetwork_ ? "--network=host" : "--network=none"};
  for (const Mount& mount : mounts_) {
    makePrivateMountPoint(mount, mounts_);
    words.push_back(fmt::format("--mount=type=bind,{},{}{}", mountField("source", mount.source),
                                mountField("target", mount.target),
                                mount.writable ? "" : ",readonly"));
    if (mount.original.empty() || pins_.size() == mostPins) continue;
    pins_.emplace_back(::open(mount.original.c_str(), pinFlags | O_NOFOLLOW | O_CLOEXEC));
  }
  return words;
}

void Plan::requireUnchanged() const {
  for (const Mount& mount : mounts_) {
    struct stat status{};
    if (mount.original.empty()) continue;
    if (::lstat(mount.original.c_str(), &status) != 0 || status.st_ino != mount.inode) {
      throwSwapped(mount.original);
    }
  }
}

}  // namespace lockstep::sandbox::docker
