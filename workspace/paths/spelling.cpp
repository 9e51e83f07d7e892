#include "workspace/paths/spelling.hpp"

#include <dirent.h>
#include <sys/stat.h>

#include <algorithm>
#include <memory>

#include "base/text.hpp"
#include "workspace/text/decoding.hpp"
#include "workspace/text/unicode.hpp"

namespace lockstep::workspace {
namespace {

using Listing = std::unique_ptr<DIR, int (*)(DIR*)>;

/// The same, if it has no ASCII letters.
std::string inOtherCase(std::string name) {
  for (char& c : name) {
    if ((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z')) c ^= 'a' ^ 'A';
  }
  return name;
}

bool hasEntry(const Path& path) {
  struct stat status{};
  return ::lstat(path.c_str(), &status) == 0;
}

}  // namespace

std::string listedName(const Path& existing) {
  const Path folder = existing.parent_path();
  std::string name = existing.filename();
  // On most disks this settles it, and the folder is not read.
  const std::string other = inOtherCase(name);
  if (other == name ? isAscii(name) : !hasEntry(folder / other)) return name;

  const Listing listing(::opendir(folder.c_str()), ::closedir);
  struct stat status{};
  if (!listing || ::lstat(existing.c_str(), &status) != 0) return name;
  while (const dirent* entry = ::readdir(listing.get())) {
    if (entry->d_name == name) return name;
  }
  // By name first, since some file systems give each spelling an inode. The inode covers the forms
  // that only the disk knows, such as a short name.
  const std::string wanted = caseFolded(name);
  ::rewinddir(listing.get());
  while (const dirent* entry = ::readdir(listing.get())) {
    if (caseFolded(entry->d_name) == wanted) return entry->d_name;
    if (entry->d_ino == status.st_ino) name = entry->d_name;
  }
  return name;
}

bool ignoresCase(const Path& folder) {
  const Listing listing(::opendir(folder.c_str()), ::closedir);
  while (const dirent* entry = listing ? ::readdir(listing.get()) : nullptr) {
    const std::string other = inOtherCase(entry->d_name);
    if (other != entry->d_name)
      return hasEntry(folder / other) && listedName(folder / other) != other;
  }
  // With nothing in it to try, it is taken to be like the folder above.
  return folder.has_relative_path() && ignoresCase(folder.parent_path());
}

bool wouldBeOneFile(const Path& one, const Path& other) {
  if (caseFolded(one.filename().native()) != caseFolded(other.filename().native()) ||
      caseFolded(one.native()) != caseFolded(other.native())) {
    return false;
  }
  Path common;
  for (auto a = one.begin(), b = other.begin(); a != one.end() && *a == *b; ++a, ++b) common /= *a;
  return ignoresCase(common);
}

}  // namespace lockstep::workspace
