#include "server/review/generated.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "workspace/tree/relative_path.hpp"

namespace lockstep::review {
namespace {

constexpr auto generatedFolders =
    std::to_array<std::string_view>({"node_modules",  "bower_components",
                                     ".pnpm-store",   ".next",
                                     ".nuxt",         ".svelte-kit",
                                     ".turbo",        ".parcel-cache",
                                     ".angular",      ".venv",
                                     "venv",          "site-packages",
                                     "__pycache__",   ".tox",
                                     ".nox",          ".*_cache",
                                     "*.egg-info",    "build",
                                     "build-*",       "_build",
                                     ".build",        "cmake-build-*",
                                     "CMakeFiles",    "dist",
                                     "dist-newstyle", "target",
                                     "obj",           "coverage",
                                     ".cache",        ".ccache",
                                     ".gradle",       ".dart_tool",
                                     ".stack-work",   ".zig-cache",
                                     "zig-out",       "Pods",
                                     "DerivedData"});

constexpr auto compilerSuffixes = std::to_array<std::string_view>(
    {".o", ".a", ".so", ".d", ".lo", ".ko", ".dylib", ".gch", ".pch", ".gcda", ".gcno", ".pyc",
     ".class", ".elc", ".tsbuildinfo"});

}  // namespace

std::optional<std::string_view> generatedFolderOf(std::string_view path, bool isFolder) {
  // A branch may be called "build".
  if (gitFolderOf(path)) return std::nullopt;
  for (auto folder = isFolder ? path : tree::parentPath(path); !folder.empty();
       folder = tree::parentPath(folder)) {
    const std::string_view name = tree::baseName(folder);
    const auto matches = [name](auto pattern) { return matchesWildcard(pattern, name); };
    if (std::ranges::any_of(generatedFolders, matches)) return folder;
  }
  return std::nullopt;
}

bool isCompilerOutput(std::string_view path) {
  const auto endsPath = [path](auto suffix) { return path.ends_with(suffix); };
  return !gitFolderOf(path) && std::ranges::any_of(compilerSuffixes, endsPath);
}

std::optional<std::string_view> gitFolderOf(std::string_view path) {
  for (; !path.empty(); path = tree::parentPath(path)) {
    if (tree::baseName(path) == ".git") return path;
  }
  return std::nullopt;
}

}  // namespace lockstep::review
