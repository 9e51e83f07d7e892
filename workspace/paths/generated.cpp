#include "workspace/paths/generated.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "workspace/tree/relative_path.hpp"

namespace lockstep::workspace {
namespace {

constexpr auto toolFolders = std::to_array<std::string_view>({"node_modules",  "bower_components",
                                                              ".pnpm-store",   ".next",
                                                              ".nuxt",         ".svelte-kit",
                                                              ".turbo",        ".parcel-cache",
                                                              ".angular",      ".venv",
                                                              "venv",          "site-packages",
                                                              "__pycache__",   ".tox",
                                                              ".nox",          ".*_cache",
                                                              "*.egg-info",    "CMakeFiles",
                                                              "dist-newstyle", ".cache",
                                                              ".ccache",       ".gradle",
                                                              ".dart_tool",    ".stack-work",
                                                              ".zig-cache",    "zig-out",
                                                              "Pods",          "DerivedData"});

constexpr auto outputFolders = std::to_array<std::string_view>(
    {"build", "build-*", "_build", ".build", "cmake-build-*", "dist", "target", "obj", "coverage"});

constexpr auto projectFiles = std::to_array<std::string_view>(
    {"package.json", "Cargo.toml", "CMakeLists.txt", "Makefile", "meson.build", "pyproject.toml",
     "setup.py", "go.mod", "pom.xml", "build.gradle", "build.gradle.kts", "build.sbt",
     "project.clj", "mix.exs", "dune-project", "pubspec.yaml", "Package.swift", "*.*proj"});

constexpr auto documentSuffixes = std::to_array<std::string_view>(
    {".md", ".org", ".csv", ".tsv", ".ipynb", ".db", ".sqlite", ".sqlite3", ".docx", ".xlsx"});

constexpr auto compilerSuffixes = std::to_array<std::string_view>(
    {".o", ".a", ".so", ".d", ".lo", ".ko", ".dylib", ".gch", ".pch", ".gcda", ".gcno", ".pyc",
     ".class", ".elc", ".tsbuildinfo"});

}  // namespace

bool isToolFolderName(std::string_view name) { return matchesAny(toolFolders, name); }

bool isOutputFolderName(std::string_view name) { return matchesAny(outputFolders, name); }

bool isProjectFileName(std::string_view name) { return matchesAny(projectFiles, name); }

bool isDocument(std::string_view path) {
  return std::ranges::any_of(documentSuffixes, [path](auto one) { return path.ends_with(one); });
}

bool mayBeGenerated(std::string_view path) {
  const auto isGenerated = [](std::string_view name) {
    return isToolFolderName(name) || isOutputFolderName(name);
  };
  return isCompilerOutput(path) ||
         std::ranges::any_of(split(tree::parentPath(path), '/'), isGenerated);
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

}  // namespace lockstep::workspace
