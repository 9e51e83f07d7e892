#include "sandbox/package_caches.hpp"

#include <algorithm>
#include <array>
#include <string_view>

namespace lockstep::sandbox {
namespace {

struct KnownCache {
  std::string_view inHome;
  /// A variable that moves it, and the way from that folder to the cache.
  std::string_view variable;
  std::string_view below;
};

/// Of two for one place, the first that exists is taken.
constexpr auto knownCaches = std::to_array<KnownCache>({
    {"go/pkg/mod", "GOMODCACHE", "."},
    {"go/pkg/mod", "GOPATH", "pkg/mod"},
    {".cargo/registry", "CARGO_HOME", "registry"},
    {".npm/_cacache", "npm_config_cache", "_cacache"},
    {".local/share/pnpm/store", "XDG_DATA_HOME", "pnpm/store"},
    {".cache/pnpm", "XDG_CACHE_HOME", "pnpm"},
    {".cache/node/corepack", "XDG_CACHE_HOME", "node/corepack"},
    {".cache/yarn", "XDG_CACHE_HOME", "yarn"},
    {".yarn/berry/cache"},
    {".bun/install/cache"},
    {".cache/uv", "UV_CACHE_DIR", "."},
    {".cache/uv", "XDG_CACHE_HOME", "uv"},
    {".cache/pip", "PIP_CACHE_DIR", "."},
    {".cache/pip", "XDG_CACHE_HOME", "pip"},
    {".cache/pypoetry", "XDG_CACHE_HOME", "pypoetry"},
    {".cache/ms-playwright", "XDG_CACHE_HOME", "ms-playwright"},
    {".cache/puppeteer"},
    {".cache/composer/files", "XDG_CACHE_HOME", "composer/files"},
    {".cache/coursier", "XDG_CACHE_HOME", "coursier"},
    {".m2/repository"},
    {".m2/wrapper"},
    {".gradle/caches/modules-2", "GRADLE_USER_HOME", "caches/modules-2"},
    {".gradle/wrapper", "GRADLE_USER_HOME", "wrapper"},
    {".nuget/packages"},
    {".pub-cache/hosted"},
});

}  // namespace

std::vector<PackageCache> findPackageCaches(const Environment& environment, const Host& host) {
  std::vector<PackageCache> found;
  const auto add = [&](const KnownCache& known, const Path& place) {
    const Path target = host.home / known.inHome;
    std::error_code error;
    if (!place.is_absolute() || !is_directory(place, error) || host.untrusted.reach(place)) return;
    const Path real = canonical(place, error);
    const bool tooWide = isWithin(host.home, real) || isWithin(host.storage, real);
    const bool taken = std::ranges::find(found, target, &PackageCache::target) != found.end();
    if (!error && !tooWide && !taken) found.push_back({real, target});
  };
  for (const KnownCache& known : knownCaches) {
    const auto moved = environment.find(std::string(known.variable));
    if (moved != environment.end()) add(known, Path(moved->second) / known.below);
  }
  for (const KnownCache& known : knownCaches) add(known, host.home / known.inHome);
  return found;
}

}  // namespace lockstep::sandbox
