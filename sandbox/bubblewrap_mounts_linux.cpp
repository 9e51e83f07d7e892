#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/failure.hpp"
#include "sandbox/bubblewrap_mounts.hpp"
#include "sandbox/layout.hpp"
#include "sandbox/private_folder.hpp"
#include "sandbox/supervised.hpp"

namespace lockstep::sandbox {
namespace {

std::vector<Region> bubblewrapRegions(const Policy& policy, const Host& host,
                                      const BoxOptions& options) {
  std::vector<Region> regions = SystemFolders::get().regions(policy);
  regions.push_back({Region::Kind::replaced, "/tmp", options.temporary});
  regions.push_back({Region::Kind::replaced, host.home, options.home});
  for (const Path& root : policy.roots) {
    // Otherwise a write beside the workspace would seem to work, and land in the private folder.
    // Folders like ~/.config must stay writable, though.
    const Path parent = root.parent_path();
    if (!parent.filename().native().starts_with('.')) {
      regions.push_back({Region::Kind::scaffold, parent});
    }
  }
  return layOut(policy, std::move(regions));
}

class MountWriter {
 public:
  MountWriter(const Policy& policy, const Host& host, std::vector<Region> regions,
              bool canBindDescriptors)
      : policy_(policy),
        host_(host),
        regions_(std::move(regions)),
        canBindDescriptors_(canBindDescriptors) {}

  Mounts write() && {
    auto region = regions_.cbegin();
    const bool wholeHost = region != regions_.cend() && region->path == "/";
    if (wholeHost) {
      mount(*region++);
    } else {
      addLinks();
    }
    add({"--proc", "/proc", "--dev", "/dev"});
    for (; region != regions_.cend(); ++region) mount(*region);
    if (!wholeHost) sealed_.emplace_back("/");
    // Last, since deeper mount points could not be made afterwards.
    for (const Path& path : sealed_) add({"--remount-ro", path});
    return std::move(mounts_);
  }

 private:
  void add(std::initializer_list<std::string> words) {
    mounts_.arguments.insert(mounts_.arguments.end(), words);
  }

  void addLinks() {
    std::vector<SystemFolders::Link> links = SystemFolders::get().links;
    links.push_back({"/var/tmp", "../tmp"});
    for (const SystemFolders::Link& link : links) {
      const auto overlaps = [&](const Region& region) {
        return isWithin(region.path, link.path) || isWithin(link.path, region.path);
      };
      if (std::ranges::none_of(regions_, overlaps)) add({"--symlink", link.target, link.path});
    }
  }

  void mount(const Region& region) {
    using enum Region::Kind;
    struct stat status{};
    const bool ours = region.kind == replaced || region.kind == scaffold;
    // Bubblewrap would make what is missing, in the user's tree.
    if (!ours && ::lstat(region.path.c_str(), &status) != 0) return;
    const bool folder = ours || S_ISDIR(status.st_mode);
    if (S_ISLNK(status.st_mode)) throwChanged(region.path);
    makeMountPoint(region, folder);

    if (region.kind == replaced) {
      add({"--bind", region.source, region.path});
    } else if (region.showsHost()) {
      bindHost(region);
    } else if (folder) {
      add({"--tmpfs", region.path});
      sealed_.push_back(region.path);
    } else {
      add({"--ro-bind", region.kind == overlaid ? region.source : mask(), region.path});
    }
  }

  /// A command may have left a link there, for bubblewrap to follow.
  void makeMountPoint(const Region& region, bool folder) const {
    if (!region.parent) return;
    const Region& around = regions_[*region.parent];
    if (around.kind != Region::Kind::replaced) return;
    const Path relative = region.path.lexically_relative(around.path);
    if (folder) {
      makeFolderBeneath(around.source, relative);
    } else {
      touchBeneath(around.source, relative);
    }
  }

  void bindHost(const Region& region) {
    const std::string option = region.kind == Region::Kind::writable ? "--bind" : "--ro-bind";
    const auto holdsIt = [&](const Path& folder) {
      return folder != region.path && isWithin(region.path, folder);
    };
    constexpr size_t mostDescriptors = 256;
    if (!canBindDescriptors_ || mounts_.descriptors.size() == mostDescriptors ||
        (std::ranges::none_of(policy_.roots, holdsIt) &&
         std::ranges::none_of(policy_.write, holdsIt))) {
      add({option, region.path, region.path});
      return;
    }
    // A background command could swap the path for a link between our look and bubblewrap's.
    Fd source = openFile(region.path, O_PATH | O_NOFOLLOW);
    std::error_code error;
    if (std::filesystem::read_symlink(fmt::format("/proc/self/fd/{}", source.get()), error) !=
        region.path) {
      throwChanged(region.path);
    }
    const size_t number = Supervision::firstWrapperFd + mounts_.descriptors.size();
    add({option + "-fd", std::to_string(number), region.path});
    mounts_.descriptors.push_back(std::move(source));
  }

  Path mask() const {
    // A device cannot be opened through an ordinary bind.
    if (policy_.hiddenFilesFail) return "/dev/null";
    Path empty = host_.storage / "empty";
    if (::access(empty.c_str(), F_OK) != 0) openFile(empty, O_WRONLY | O_CREAT);
    return empty;
  }

  [[noreturn]] static void throwChanged(const Path& path) {
    throw Failure(Fault::sandboxUnavailable,
                  path.string() + " changed while the sandbox was being set up. Try again.");
  }

  const Policy& policy_;
  const Host& host_;
  std::vector<Region> regions_;
  bool canBindDescriptors_;
  Mounts mounts_;
  std::vector<Path> sealed_;
};

}  // namespace

Mounts prepareMounts(const Policy& policy, const Host& host, const BoxOptions& options,
                     bool canBindDescriptors) {
  return MountWriter(policy, host, bubblewrapRegions(policy, host, options), canBindDescriptors)
      .write();
}

}  // namespace lockstep::sandbox
