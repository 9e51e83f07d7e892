#include "base/dynamic_library.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include "base/failure.hpp"
#include "base/text.hpp"

namespace lockstep {
namespace {

std::vector<std::string> placesOf(const std::vector<std::string>& files) {
#ifdef LOCKSTEP_PORTABLE
  // Given a bare name, macOS passes over Homebrew's folder, and tries the current one, which may be
  // the workspace.
  std::vector<std::string> places;
  for (const std::string& file : files) {
    if (file.starts_with('/')) {
      places.push_back(file);
      continue;
    }
    for (const std::string_view folder : split(LOCKSTEP_LIBRARY_FOLDERS, ':')) {
      places.push_back(fmt::format("{}/{}", folder, file));
    }
  }
  return places;
#else
  return files;
#endif
}

}  // namespace

DynamicLibrary::DynamicLibrary(const std::vector<std::string>& files, const std::string& package)
    : package_(package) {
  std::string reason;
  for (const std::string& file : placesOf(files)) {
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
