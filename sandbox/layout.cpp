#include "sandbox/layout.hpp"

#include <unistd.h>

#include <algorithm>
#include <initializer_list>

namespace lockstep::sandbox {
namespace {

/// Whether the region makes any difference inside the one around it.
bool matters(const Region& region, const Region* around) {
  using enum Region::Kind;
  const bool visible = around != nullptr && around->showsHost();
  const bool open = around != nullptr && around->kind == writable;
  switch (region.kind) {
    case replaced: return !open;
    case scaffold:
      return around != nullptr && around->kind == replaced && around->path != region.path;
    case readable: return !visible;
    case writable: return open == region.anchor;
    case guarded: return open;
    case overlaid: return visible;
    case hidden: return visible || (around != nullptr && around->kind == overlaid);
  }
  return true;
}

SystemFolders findSystemFolders() {
  SystemFolders system;
  const auto add = [&](const Path& path, bool onlyAsLink) {
    std::error_code error;
    if (Path target = std::filesystem::read_symlink(path, error); !error) {
      system.links.push_back({path, std::move(target)});
    } else if (!onlyAsLink && std::filesystem::is_directory(path, error)) {
      system.folders.push_back(std::filesystem::canonical(path));
    }
  };
#ifdef __APPLE__
  for (const char* path : {"/usr",
                           "/bin",
                           "/sbin",
                           "/opt",
                           "/System/Library",
                           "/System/Cryptexes",
                           "/System/iOSSupport",
                           "/System/Volumes/Preboot",
                           "/Library/Developer",
                           "/Library/Apple",
                           "/Library/Frameworks",
                           "/Library/Java",
                           "/Library/Preferences",
                           "/Applications",
                           "/private/etc",
                           "/private/var/db/timezone",
                           "/private/var/db/dyld",
                           "/private/var/db/DarwinDirectory",
                           "/private/var/select",
                           "/nix/store"}) {
    add(path, false);
  }
#else
  for (const char* path : {"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc",
                           "/opt", "/snap", "/nix/store", "/nix/var/nix/profiles", "/gnu/store",
                           "/run/current-system", "/run/opengl-driver", "/sys/devices/system"}) {
    add(path, false);
  }
  // Where it leads to /var/home, scripts still name their interpreters through it.
  add("/home", true);
#endif
  for (const char* path : {"/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-",
                           "/etc/ssl/private", "/etc/krb5.keytab", "/etc/lockstep"}) {
    std::error_code error;
    if (::access(path, R_OK) == 0)
      system.secrets.push_back(std::filesystem::canonical(path, error));
  }
  if (::geteuid() == 0 && ::access("/etc/ssh", R_OK) == 0) {
    system.secrets.push_back(std::filesystem::canonical("/etc/ssh"));
  }
  return system;
}

}  // namespace

std::vector<Region> layOut(const Policy& policy, std::vector<Region> regions) {
  using enum Region::Kind;
  const auto add = [&](Region::Kind kind, const std::vector<Path>& paths) {
    for (const Path& path : paths) regions.push_back({kind, path, path});
  };
  add(policy.rootsWritable ? writable : readable, policy.roots);
  // A grant for a folder around a read-only root must not open the root.
  if (!policy.rootsWritable) add(guarded, policy.roots);
  add(readable, policy.toolchains);
  add(readable, policy.read);
  add(writable, policy.write);
  add(guarded, policy.protectedPaths);
  for (const Path& path : policy.hidden) {
    const auto standIn = policy.standIns.find(path.native());
    regions.push_back({hidden, path, standIn == policy.standIns.end() ? path : standIn->second});
  }
  for (const Path& path : policy.anchored) regions.push_back({writable, path, path, {}, true});
  for (const Overlay& overlay : policy.overlays) {
    regions.push_back({overlaid, overlay.target, overlay.source, {}, false, overlay.writable});
  }
  // Paths compare name by name, so each folder is followed by all that lies below it.
  std::ranges::sort(regions, [](const Region& left, const Region& right) {
    const int order = left.path.compare(right.path);
    return order != 0 ? order < 0 : left.kind < right.kind;
  });

  std::vector<Region> kept;
  for (Region& region : regions) {
    if (!kept.empty()) region.parent = kept.size() - 1;
    while (region.parent && !isWithin(region.path, kept[*region.parent].path)) {
      region.parent = kept[*region.parent].parent;
    }
    const Region* around = region.parent ? &kept[*region.parent] : nullptr;
    if (!matters(region, around)) continue;
    if (around == nullptr || around->kind != writable) region.writableSource = false;
    if (around != nullptr && around->path == region.path) {
      region.parent = around->parent;
      kept.pop_back();
    }
    kept.push_back(std::move(region));
  }
  return kept;
}

const SystemFolders& SystemFolders::get() {
  static const SystemFolders system = findSystemFolders();
  return system;
}

bool SystemFolders::contain(const Path& path) const {
  return std::ranges::any_of(folders, [&](const Path& folder) { return isWithin(path, folder); });
}

std::vector<Region> SystemFolders::regions(const Policy& policy) const {
  std::vector<Region> result;
  result.reserve(folders.size() + secrets.size() + 1);
  for (const Path& folder : folders) result.push_back({Region::Kind::readable, folder, folder});
  for (const Path& secret : secrets) {
    if (std::ranges::find(policy.read, secret) != policy.read.end()) continue;
    result.push_back({Region::Kind::hidden, secret, secret});
  }
  if (policy.hostNetwork) {
    std::error_code error;
    const Path nameServers = std::filesystem::canonical("/etc/resolv.conf", error);
    if (!error) result.push_back({Region::Kind::readable, nameServers, nameServers});
  }
  return result;
}

}  // namespace lockstep::sandbox
