#include "server/tools/near_names.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/async/loop.hpp"
#include "base/text.hpp"
#include "server/view/view.hpp"
#include "workspace/scan/scan.hpp"

namespace lockstep::tools {
namespace {

constexpr size_t mostNearNames = 3;
constexpr size_t mostCandidates = 2000;

std::vector<std::string> listedPaths(const workspace::ScanScope& scope,
                                     const std::stop_token& stop) {
  workspace::ScanResult found = workspace::listFiles(scope, stop);
  std::vector<std::string> paths;
  paths.reserve(found.hits.size());
  for (workspace::Hit& hit : found.hits) {
    if (hit.path.ends_with('/')) hit.path.pop_back();
    paths.push_back(std::move(hit.path));
  }
  return paths;
}

/// Those with its name in any folder, and then those that differ only in their extension.
std::vector<std::string> namesakesOf(const workspace::RootedPath& missing,
                                     workspace::ScanScope scope, const std::stop_token& stop) {
  const Path name = missing.absolute().filename();
  // As a glob, so that the walk collects little. Any special character stands for itself.
  std::string stem = name.stem();
  const auto isSpecial = [](char c) {
    return std::string_view("*[]{},!\\").find(c) != std::string_view::npos;
  };
  std::ranges::replace_if(stem, isSpecial, '?');
  scope.glob = stem + "*";
  scope.starts = {{missing.root, "", scope.roots.nameOf(missing.root)}};
  std::vector<std::string> paths = listedPaths(scope, stop);
  std::erase_if(paths, [&](const std::string& path) { return Path(path).stem() != name.stem(); });
  const auto rank = [&](const std::string& path) {
    return std::pair(Path(path).parent_path() != Path(missing.name).parent_path(),
                     Path(path).filename() != name);
  };
  std::ranges::stable_sort(paths, {}, rank);
  return paths;
}

/// The entry of its own folder that is spelled most like it.
std::optional<std::string> neighbourOf(const workspace::RootedPath& missing,
                                       workspace::ScanScope scope, const std::stop_token& stop) {
  const std::optional<workspace::RootedPath> folder =
      scope.roots.locate(missing.absolute().parent_path());
  std::error_code error;
  if (!folder || !is_directory(folder->absolute(), error)) return std::nullopt;
  scope.starts = {*folder};
  scope.depth = 1;
  std::vector<std::string> names = listedPaths(scope, stop);
  for (std::string& name : names) name = Path(name).filename();
  const std::string wanted = missing.absolute().filename();
  // A shared extension alone would make any two short names alike.
  std::erase_if(names, [&](const std::string& name) {
    const std::vector<std::string> stem = {Path(name).stem()};
    return !nearestWord(Path(wanted).stem().native(), stem);
  });
  const std::optional<std::string> nearest = nearestWord(wanted, names);
  if (!nearest) return std::nullopt;
  return scope.roots.nameOf(folder->absolute() / *nearest);
}

}  // namespace

Task<> failIfMisspelt(const call::Call& call, workspace::RootedPath missing) {
  if (!call.fromModel) co_return;
  workspace::ScanScope scope;
  scope.roots = call.view.files.roots();
  scope.sensitive = call.view.files.locator.sensitive();
  scope.hidden = call.view.files.locator.privateFolders();
  scope.limit = mostCandidates;
  const auto find = [&] {
    std::vector<std::string> found = namesakesOf(missing, scope, call.stop);
    found.resize(std::min(found.size(), mostNearNames));
    const std::optional<std::string> neighbour = neighbourOf(missing, scope, call.stop);
    if (neighbour && std::ranges::count(found, *neighbour) == 0) found.push_back(*neighbour);
    return found;
  };
  const std::vector<std::string> names = co_await async::offload(async::Lane::search, find);
  if (names.empty()) co_return;
  throw Failure(Fault::notFound, fmt::format("{} does not exist. Did you mean {}?", missing.name,
                                             join(names, " or ")));
}

}  // namespace lockstep::tools
