#include "workspace/tree/relative_path.hpp"

#include <algorithm>

namespace lockstep::tree {

std::string childPath(std::string_view folder, std::string_view name) {
  std::string path(folder);
  if (!path.empty() && !name.empty()) path += '/';
  return path.append(name);
}

std::string_view parentPath(std::string_view path) {
  const size_t slash = path.rfind('/');
  return path.substr(0, slash == std::string_view::npos ? 0 : slash);
}

std::string_view baseName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool isAtOrBelow(std::string_view path, std::string_view folder) {
  return folder.empty() ||
         (path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/'));
}

Path absolutePath(const Path& root, std::string_view path) {
  return path.empty() ? root : root / path;
}

size_t depthOf(std::string_view path) { return static_cast<size_t>(std::ranges::count(path, '/')); }

}  // namespace lockstep::tree
