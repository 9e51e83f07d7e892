#include <fcntl.h>
#include <fmt/format.h>
#include <linux/nsfs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.hpp"
#include "base/text.hpp"
#include "sandbox/docker/network.hpp"
#include "sandbox/linux_calls.hpp"

namespace lockstep::sandbox::docker {
namespace {

ino_t namespaceNumber(const Fd& space) {
  struct stat status{};
  return ::fstat(space.get(), &status) == 0 ? status.st_ino : 0;
}

Fd openNamespace(const std::string& process, std::string_view kind) {
  return Fd(::open(fmt::format("/proc/{}/ns/{}", process, kind).c_str(), O_RDONLY | O_CLOEXEC));
}

}  // namespace

std::vector<Fd> openNetworkOf(const std::string& process, const std::string& identity) {
  std::vector<Fd> namespaces;
  Fd network = openNamespace(process, "net");
  const std::string boot = readFileIfPresent("/proc/sys/kernel/random/boot_id").value_or("");
  if (!network || identity != fmt::format("net:[{}] {}", namespaceNumber(network), trim(boot)) ||
      namespaceNumber(network) == namespaceNumber(openNamespace("self", "net"))) {
    return namespaces;
  }
  Fd owner(::ioctl(network.get(), NS_GET_USERNS));
  if (!owner) return namespaces;
  if (namespaceNumber(owner) != namespaceNumber(openNamespace("self", "user"))) {
    namespaces.push_back(std::move(owner));
  } else if (::geteuid() != 0) {
    return namespaces;
  }
  namespaces.push_back(std::move(network));
  return namespaces;
}

Fd openSocketOn(const std::vector<int>& namespaces, int family) {
  return openSocketIn(namespaces, family);
}

}  // namespace lockstep::sandbox::docker
