#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <iterator>
#include <map>

#include "base/failure.hpp"
#include "sandbox/bubblewrap_mounts.hpp"
#include "sandbox/layout.hpp"
#include "sandbox/private_folder.hpp"
#include "sandbox/supervised.hpp"

namespace lockstep::sandbox {
namespace {

/// A device cannot be opened through an ordinary bind.
constexpr const char* failingMask = "/dev/null";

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
    withStandIns_ = !plan_.hasManyStandIns();
    addLinks();
    add({"--dir", at("/proc")});
    sealed_.push_back(stage);
    addShared();
    seal();
    return std::move(mounts_);
  }

  Mounts rest(const Path& stage) && {
    add({"--dev-bind", stage, "/"});
    withStandIns_ = !plan_.hasManyStandIns();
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

  void addSharedMemory() {
    if (plan_.sharedMemoryBytes > 0) add({"--size", std::to_string(plan_.sharedMemoryBytes)});
    add({"--tmpfs", at("/dev/shm")});
  }

  void addShared() {
    add({"--dev", at("/dev")});
    // A workspace may lie in /dev/shm, and must not be covered by a command's own.
    if (holdsUserFiles("/dev/shm")) addSharedMemory();
    sealed_.emplace_back(at("/dev"));
    for (const Region& region : regions_) {
      if (region.kind != Region::Kind::overlaid && region.path != "/") mount(region);
    }
    for (const auto& [name, root] : aliases()) {
      const Region* around = regionAround(name);
      if (around == nullptr || around->kind == Region::Kind::scaffold) {
        add({"--symlink", root, at(name)});
      }
    }
  }

  void addOwn() {
    add({"--proc", "/proc"});
    if (!holdsUserFiles("/dev/shm")) addSharedMemory();
    for (const Region& region : regions_) {
      if (region.kind == Region::Kind::overlaid) mount(region);
    }
    // The box's own folders outlast a command, which may have removed the link.
    for (const auto& [name, root] : aliases()) {
      const Region* around = regionAround(name);
      if (around != nullptr && around->kind == Region::Kind::replaced) {
        relink(reach(*around), name.lexically_relative(around->path), root);
      }
    }
  }

  /// Comes last, since deeper mount points could not be made afterwards.
  void seal() {
    for (const Path& path : sealed_) add({"--remount-ro", path});
  }

  std::vector<SystemFolders::Link> systemLinks() const {
    std::vector<SystemFolders::Link> links = SystemFolders::get().links;
    links.push_back({"/var/tmp", "../tmp"});
    std::erase_if(links, [&](const SystemFolders::Link& link) {
      return holdsUserFiles(link.path) || regionAround(link.path) != nullptr;
    });
    return links;
  }

  void addLinks() {
    for (const SystemFolders::Link& link : systemLinks()) {
      add({"--symlink", link.target, at(link.path)});
    }
  }

  /// How this process reaches a folder of the box's own.
  const Path& reach(const Region& own) const {
    return own.path == "/tmp" ? plan_.temporary : own.source;
  }

  /// The innermost one.
  const Region* regionAround(const Path& path) const {
    const Region* around = nullptr;
    for (const Region& region : regions_) {
      if (isWithin(path, region.path)) around = &region;
    }
    return around;
  }

  /// Where a link may stand for each of the roots' other names, without being in anything's way.
  std::map<Path, Path> aliases() const {
    std::map<Path, Path> placed;
    if (policy_.rootAliases.empty()) return placed;
    const std::vector<SystemFolders::Link> links = systemLinks();
    for (const auto& [given, root] : policy_.rootAliases) {
      Path name = given;
      for (const SystemFolders::Link& link : links) {
        if (!isWithin(name, link.path)) continue;
        name = (link.path.parent_path() / link.target / name.lexically_relative(link.path))
                   .lexically_normal();
      }
      const auto meets = [&](const Path& other) {
        return isWithin(name, other) || isWithin(other, name);
      };
      if (name.has_filename() && !holdsUserFiles(name) && !meets("/proc") && !meets("/dev") &&
          std::ranges::none_of(links, meets, &SystemFolders::Link::path) &&
          std::ranges::none_of(placed, [&](const auto& other) { return meets(other.first); })) {
        placed[name] = root;
      }
    }
    return placed;
  }

  /// Replaces a stale link or an old mount point, but no folder that a command has filled.
  static void relink(const Path& base, const Path& relative, const Path& target) {
    const Fd folder = makeFolderBeneath(base, relative.parent_path());
    const Path name = relative.filename();
    std::string found(target.native().size() + 1, '\0');
    const ssize_t size = ::readlinkat(folder.get(), name.c_str(), found.data(), found.size());
    if (size >= 0 && found.substr(0, static_cast<size_t>(size)) == target.native()) return;
    ::unlinkat(folder.get(), name.c_str(), size >= 0 ? 0 : AT_REMOVEDIR);
    linkBeneath(base, relative, target);
  }

  void mount(const Region& region) {
    using enum Region::Kind;
    if (!withStandIns_ && region.hasStandIn()) return;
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
      add({region.writableSource ? "--bind" : "--ro-bind",
           region.kind == overlaid ? region.source : mask(region), at(region.path)});
    }
  }

  /// A command may have left a link there, for bubblewrap to follow.
  void makeMountPoint(const Region& region, bool folder) const {
    if (!region.parent) return;
    const Region& around = regions_[*region.parent];
    if (around.kind != Region::Kind::replaced) return;
    const Path relative = region.path.lexically_relative(around.path);
    if (folder) {
      makeFolderBeneath(reach(around), relative);
    } else {
      touchBeneath(reach(around), relative);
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

  Path mask(const Region& region) const {
    if (policy_.hiddenFilesFail) return failingMask;
    if (region.hasStandIn()) return region.source;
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
  bool withStandIns_ = true;
  Mounts mounts_;
  std::vector<Path> sealed_;
};

}  // namespace

std::vector<Region> MountPlan::regionsFor(const Policy& policy, const Host& host,
                                          const BoxOptions& options, std::vector<Region> own) {
  std::vector<Region> regions = SystemFolders::get().regions(policy);
  std::ranges::move(own, std::back_inserter(regions));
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

bool MountPlan::hasManyStandIns() const {
  constexpr ptrdiff_t few = 12;
  return std::ranges::count_if(regions, &Region::hasStandIn) > few;
}

std::vector<ExtraMount> MountPlan::standInsAt(const Path& stage) const {
  std::vector<ExtraMount> mounts;
  if (!hasManyStandIns()) return mounts;
  for (const Region& region : regions) {
    if (!region.hasStandIn()) continue;
    const bool fails = region.kind == Region::Kind::hidden && policy.hiddenFilesFail;
    mounts.push_back({.source = fails ? failingMask : region.source.native(),
                      .target = stage.native() + region.path.native(),
                      .readOnly = !region.writableSource});
  }
  return mounts;
}

void Mounts::addTo(Supervision& supervision) const {
  // Bubblewrap takes 9,000 arguments, and a bind is three.
  if (constexpr size_t mostArguments = 8900; arguments.size() > mostArguments) {
    throw Failure(
        Fault::tooLarge,
        "A command's sandbox can hold about 2,900 unsaved, sensitive and protected files. "
        "Save the unsaved ones, or hide whole folders.");
  }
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
