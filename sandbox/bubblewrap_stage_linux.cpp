#include <fcntl.h>
#include <fmt/format.h>
#include <linux/nsfs.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <utility>

#include "base/async/loop.hpp"
#include "base/failure.hpp"
#include "sandbox/bubblewrap_stage.hpp"

namespace lockstep::sandbox {
namespace {

/// Differs if the shared mounts would. A bind keeps its inode alive, so the number is never reused.
std::string describePlan(const MountPlan& plan) {
  std::string text = plan.policy.hiddenFilesFail ? "failing masks" : "empty masks";
  const bool withOverlays = plan.hasManyStandIns();
  for (const Region& region : plan.regions) {
    if (region.kind == Region::Kind::overlaid && !withOverlays) continue;
    // A stand-in's name is never given to another file.
    if (region.hasStandIn()) {
      text.append(1, '\0').append(region.writableSource ? "w" : "r").append(region.source.native());
      text.append(1, '\0').append(region.path.native());
      continue;
    }
    struct stat source{};
    ::lstat(region.source.c_str(), &source);
    text += fmt::format("{}{} {} {} {}", '\0', static_cast<int>(region.kind), source.st_dev,
                        source.st_ino, region.path.native());
  }
  for (const auto& [name, root] : plan.policy.rootAliases) {
    text += fmt::format("{0}{1}{0}{2}", '\0', name.native(), root.native());
  }
  return text;
}

/// Which mount stands at each of the plan's paths on the stage, or nothing if one has none: a mount
/// goes when the host removes what it covers, and moves when a folder above it is renamed.
std::optional<std::string> describeMounts(const MountPlan& plan, const Fd& root) {
  std::string text;
  const bool withOverlays = plan.hasManyStandIns();
  for (const Region& region : plan.regions) {
    if (region.kind == Region::Kind::overlaid && !withOverlays) continue;
    struct statx found{};
    if (::statx(root.get(), region.path.c_str() + 1, AT_SYMLINK_NOFOLLOW, STATX_MNT_ID, &found) !=
            0 ||
        (found.stx_attributes & STATX_ATTR_MOUNT_ROOT) == 0) {
      return std::nullopt;
    }
    text += fmt::format("{} ", static_cast<uint64_t>(found.stx_mnt_id));
  }
  return text;
}

bool mountsChanged(const Fd& mountTable) {
  pollfd watched{mountTable.get(), POLLPRI, 0};
  return ::poll(&watched, 1, 0) != 0;
}

bool isSameNamespace(const Fd& left, const Fd& right) {
  struct stat first{};
  struct stat second{};
  return ::fstat(left.get(), &first) == 0 && ::fstat(right.get(), &second) == 0 &&
         first.st_ino == second.st_ino;
}

}  // namespace

Task<bool> MountStage::prepare(const MountPlan& plan, const Supervisor& supervisor,
                               Supervision holder, std::stop_token stop) {
  if (abandoned_ || plan.showsWholeHost()) co_return false;
  const std::string described = describePlan(plan);
  const bool repeated = std::exchange(lastPlan_, described) == described;
  if (built_ && built_->plan == described) {
    if (!mountsChanged(built_->hostMounts) &&
        describeMounts(plan, built_->root) == built_->mounts) {
      co_return true;
    }
    built_.reset();
  }
  if (!repeated && !plan.hasManyStandIns()) co_return false;
  try {
    built_ = co_await build(plan, supervisor, std::move(holder), std::move(stop));
    built_->plan = described;
  } catch (const Cancelled&) {
    throw;
  } catch (const Failure&) {
    // Launching without it either works, or says what is wrong. Among many files, one may simply
    // have gone meanwhile, which is no reason to give up for good.
    built_.reset();
    if (!plan.hasManyStandIns()) abandon();
  }
  co_return built_.has_value();
}

Task<MountStage::Built> MountStage::build(const MountPlan& plan, const Supervisor& supervisor,
                                          Supervision holder, std::stop_token stop) const {
  Built built;
  built.hostMounts = openFile("/proc/self/mountinfo", O_RDONLY);
  makePrivateFolders(folder_);
  std::vector<int> way = holder.namespaces;
  const Mounts mounts = mountShared(plan, folder_);
  mounts.addTo(holder);
  const std::vector<Path> wanted = {"ns/mnt", "ns/user", "root" / folder_.relative_path()};
  std::vector<Fd> held = co_await supervisor.hold(holder, wanted, std::move(stop));
  Fd& mountNamespace = held[0];
  Fd& user = held[1];
  built.root = std::move(held[2]);

  Fd owner(::ioctl(mountNamespace.get(), NS_GET_USERNS));
  way.insert(way.end(), {owner.get(), mountNamespace.get()});
  const std::vector<ExtraMount> standIns = plan.standInsAt(folder_);
  const bool covered = co_await async::offloadIf(
      !standIns.empty(), [&] { return standIns.empty() || mountIn(way, standIns); });
  const std::optional<std::string> made = describeMounts(plan, built.root);
  if (!owner || !covered || !made) throw Failure(Fault::unsupported, "The mounts cannot be kept.");
  built.mounts = *made;
  // Without privileges, bubblewrap mounts as root of one user namespace, and runs in a second.
  const bool nested = !isSameNamespace(owner, user);
  built.namespaces.push_back(std::move(owner));
  built.namespaces.push_back(std::move(mountNamespace));
  if (nested) built.namespaces.push_back(std::move(user));
  co_return built;
}

std::vector<int> MountStage::namespaces() const {
  std::vector<int> descriptors;
  if (!built_) return descriptors;
  descriptors.reserve(built_->namespaces.size());
  for (const Fd& one : built_->namespaces) descriptors.push_back(one.get());
  return descriptors;
}

void MountStage::abandon() {
  abandoned_ = true;
  built_.reset();
}

}  // namespace lockstep::sandbox
