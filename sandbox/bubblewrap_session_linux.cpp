#include <fcntl.h>
#include <fmt/format.h>
#include <linux/nsfs.h>
#include <sys/file.h>
#include <sys/ioctl.h>

#include <algorithm>

#include "base/async/loop.hpp"
#include "base/digest.hpp"
#include "base/failure.hpp"
#include "sandbox/bubblewrap_session.hpp"
#include "sandbox/linux_calls.hpp"
#include "sandbox/private_folder.hpp"

namespace lockstep::sandbox {

Task<SessionNamespaces> SessionNamespaces::make(const Supervisor& supervisor, Supervision holder,
                                                const BoxOptions& options, bool sized,
                                                std::stop_token stop) {
  std::vector<std::string>& words = holder.wrapper;
  words.insert(words.end(), {"--unshare-net", "--dev-bind", "/", "/"});
  const Path temporary = std::filesystem::canonical(options.temporary);
  if (sized) {
    words.insert(words.end(),
                 {"--size", std::to_string(options.temporaryBytes), "--tmpfs", temporary});
  }
  words.emplace_back("--");
  const std::vector<Path> wanted = {"ns/net", "ns/mnt", "root" / temporary.relative_path(), "root"};
  std::vector<Fd> held = co_await supervisor.hold(holder, wanted, std::move(stop));

  SessionNamespaces made;
  made.network_ = std::move(held[0]);
  made.mounts_ = std::move(held[1]);
  made.temporary_ = std::move(held[2]);
  made.root_ = std::move(held[3]);
  made.owner_.reset(::ioctl(made.network_.get(), NS_GET_USERNS));
  if (!made.owner_) throw Failure(Fault::sandboxUnavailable, "Cannot open the session's network.");
  if (!options.caches.empty()) co_await async::offload([&] { made.mountCaches(options); });
  co_return made;
}

void SessionNamespaces::mountCaches(const BoxOptions& options) {
  // Two overlays cannot share an upper layer, so sessions that are open together each take one.
  Path layers;
  for (int slot = 0; !cacheLock_; ++slot) {
    layers = options.home.parent_path() / "caches" / options.home.filename() / std::to_string(slot);
    makePrivateFolders(layers);
    cacheLock_ = openFile(layers, O_RDONLY | O_DIRECTORY);
    if (::flock(cacheLock_.get(), LOCK_EX | LOCK_NB) == 0) break;
    const bool taken = errno == EWOULDBLOCK;
    cacheLock_.reset();
    if (!taken) return;
  }
  for (const PackageCache& cache : options.caches) {
    const Path own = layers / digestOf(cache.source.native()).substr(0, 24);
    // These separate the options, so a path that has one could name other layers.
    if ((own.native() + cache.source.native()).find_first_of(",:\\") != std::string::npos) continue;
    removeTree(own / "work");
    for (const char* name : {"upper", "work", "merged"}) makePrivateFolders(own / name);
    // Without `volatile`, closing the session would wait for the whole disk to be synced.
    const std::vector<ExtraMount> overlay = {
        {.target = own / "merged",
         .overlay =
             fmt::format("userxattr,volatile,lowerdir={0},upperdir={1}/upper,workdir={1}/work",
                         cache.source.native(), own.native())}};
    if (mountIn(forCommand(true), overlay)) {
      caches_.push_back({Region::Kind::replaced, cache.target, own / "merged"});
    }
  }
}

std::vector<int> SessionNamespaces::forCommand(bool hostNetwork) const {
  if (hostNetwork) return {owner_.get(), mounts_.get()};
  return {owner_.get(), mounts_.get(), network_.get()};
}

Path SessionNamespaces::temporary() const {
  return fmt::format("/proc/self/fd/{}/.", temporary_.get());
}

Path SessionNamespaces::reach(const Path& folder) const {
  // An absolute link on the way would lead back to this process's own mounts.
  return fmt::format("/proc/self/fd/{}{}", root_.get(),
                     std::filesystem::weakly_canonical(folder).native());
}

std::vector<Region> SessionNamespaces::cacheRegions(const Policy& policy) const {
  std::vector<Region> regions = caches_;
  for (const std::vector<Path>* shown :
       {&policy.roots, &policy.read, &policy.write, &policy.toolchains}) {
    std::erase_if(regions, [&](const Region& cache) {
      return std::ranges::any_of(*shown, [&](const Path& path) {
        return isWithin(path, cache.path) || isWithin(cache.path, path);
      });
    });
  }
  return regions;
}

}  // namespace lockstep::sandbox
