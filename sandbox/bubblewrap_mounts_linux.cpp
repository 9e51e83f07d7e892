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

class MountWriter {
 public:
  explicit MountWriter(const MountPlan& plan)
      : plan_(plan), policy_(plan.policy), regions_(plan.regions) {}

  Mounts all() && {
    if (plan_.showsWholeHost()) {
      mount(regions_.front());
    } else {
      addLinks();
      sealed_.emplace_back("/");
    }
    addShared();
    addOwn();
    seal();
    return std::move(mounts_);
  }

  Mounts shared(const Path& stage) && {
    add({"--dev-bind", "/", "/", "--tmpfs", stage});
    prefix_ = stage;
    addLinks();
    add({"--dir", at("/proc")});
    sealed_.push_back(stage);
    addShared();
    seal();
    return std::move(mounts_);
  }

  Mounts rest(const Path& stage) && {
    add({"--dev-bind", stage, "/"});
    addOwn();
    return std::move(mounts_);
  }

 private:
  void add(std::initializer_list<std::string> words) {
    mounts_.arguments.insert(mounts_.arguments.end(), words);
  }

  std::string at(const Path& path) const { return prefix_ + path.native(); }

  bool holdsUserFiles(const Path& folder) const {
    return std::ranges::any_of(regions_,
                               [&](const Region& region) { return isWithin(region.path, folder); });
  }

  void addShared() {
    add({"--dev", at("/dev")});
    // A workspace may lie in /dev/shm, and must not be covered by a command's own.
    if (holdsUserFiles("/dev/shm")) add({"--tmpfs", at("/dev/shm")});
    sealed_.emplace_back(at("/dev"));
    for (const Region& region : regions_) {
      if (region.kind != Region::Kind::overlaid && region.path != "/") mount(region);
    }
  }

  void addOwn() {
    add({"--proc", "/proc"});
    if (!holdsUserFiles("/dev/shm")) add({"--tmpfs", "/dev/shm"});
    for (const Region& region : regions_) {
      if (region.kind == Region::Kind::overlaid) mount(region);
    }
  }

  /// Comes last, since deeper mount points could not be made afterwards.
  void seal() {
    for (const Path& path : sealed_) add({"--remount-ro", path});
  }

  void addLinks() {
    std::vector<SystemFolders::Link> links = SystemFolders::get().links;
    links.push_back({"/var/tmp", "../tmp"});
    for (const SystemFolders::Link& link : links) {
      const auto overlaps = [&](const Region& region) {
        return isWithin(region.path, link.path) || isWithin(link.path, region.path);
      };
      if (std::ranges::none_of(regions_, overlaps)) add({"--symlink", link.target, at(link.path)});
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
      add({"--bind", region.source, at(region.path)});
    } else if (region.showsHost()) {
      bindHost(region);
    } else if (folder) {
      add({"--tmpfs", at(region.path)});
      sealed_.emplace_back(at(region.path));
    } else {
      add({"--ro-bind", region.kind == overlaid ? region.source : mask(), at(region.path)});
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
    if (!plan_.canBindDescriptors || mounts_.descriptors.size() == mostDescriptors ||
        (std::ranges::none_of(policy_.roots, holdsIt) &&
         std::ranges::none_of(policy_.write, holdsIt))) {
      add({option, region.path, at(region.path)});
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
    add({option + "-fd", std::to_string(number), at(region.path)});
    mounts_.descriptors.push_back(std::move(source));
  }

  Path mask() const {
    // A device cannot be opened through an ordinary bind.
    if (policy_.hiddenFilesFail) return "/dev/null";
    Path empty = plan_.host.storage / "empty";
    if (::access(empty.c_str(), F_OK) != 0) openFile(empty, O_WRONLY | O_CREAT);
    return empty;
  }

  [[noreturn]] static void throwChanged(const Path& path) {
    throw Failure(Fault::sandboxUnavailable,
                  path.string() + " changed while the sandbox was being set up. Try again.");
  }

  const MountPlan& plan_;
  const Policy& policy_;
  const std::vector<Region>& regions_;
  std::string prefix_;
  Mounts mounts_;
  std::vector<Path> sealed_;
};

}  // namespace

std::vector<Region> MountPlan::regionsFor(const Policy& policy, const Host& host,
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

void Mounts::addTo(Supervision& supervision) const {
  supervision.wrapper.insert(supervision.wrapper.end(), arguments.begin(), arguments.end());
  supervision.wrapper.insert(supervision.wrapper.end(), {"--chdir", "/", "--"});
  for (const Fd& source : descriptors) supervision.wrapperDescriptors.push_back(source.get());
}

Mounts mountAll(const MountPlan& plan) { return MountWriter(plan).all(); }

Mounts mountShared(const MountPlan& plan, const Path& stage) {
  return MountWriter(plan).shared(stage);
}

Mounts mountRest(const MountPlan& plan, const Path& stage) { return MountWriter(plan).rest(stage); }

}  // namespace lockstep::sandbox
