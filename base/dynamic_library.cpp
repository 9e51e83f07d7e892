#include "base/dynamic_library.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include "base/failure.hpp"

namespace lockstep {

DynamicLibrary::DynamicLibrary(const std::vector<std::string>& files, const std::string& package)
    : package_(package) {
  std::string reason;
  for (const std::string& file : files) {
#ifdef LOCKSTEP_CARRIES_LIBRARIES
    // That is a folder of the machine that made the package. Here, anyone might own it.
    if (file.starts_with('/')) continue;
#endif
    handle_ = ::dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    if (reason.empty()) reason = ::dlerror();
  }
  throw Failure(Fault::unsupported,
                fmt::format("Cannot load {0} ({1}). Install {0} and try again.", package, reason));
}

void* DynamicLibrary::symbol(const char* name) const {
  void* address = ::dlsym(handle_, name);
  if (address == nullptr) {
    throw Failure(Fault::unsupported,
                  fmt::format("The installed {} lacks {}. Upgrade it.", package_, name));
  }
  return address;
}

}  // namespace lockstep
