#include "server/edits/locator.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/failure.hpp"
#include "base/text.hpp"

namespace lockstep::edits {

void Locator::setRoots(const std::vector<Path>& roots) {
  roots_ = workspace::Roots(roots);
  for (const Path& root : roots) {
    const Path name = (std::filesystem::absolute(root) / "").lexically_normal().parent_path();
    if (Path real = workspace::realPath(name); real != name) {
      rootAliases_[name] = std::move(real);
    }
  }
  const std::vector<Path>& kept = roots_.paths();
  std::erase_if(rootAliases_, [&](const auto& alias) {
    return std::find(kept.begin(), kept.end(), alias.second) == kept.end();
  });
}

std::vector<Path> Locator::privateFolders() const {
  std::vector<Path> folders;
  for (const Path& folder : ownFolders_) {
    if (folder.empty()) continue;
    Path real = workspace::realPath(std::filesystem::absolute(folder));
    if (roots().locate(real)) folders.push_back(std::move(real));
  }
  return folders;
}

bool Locator::isSensitive(const Path& absolute, Suspects suspects) const {
  const auto coveredFrom = [&](const Path& root) {
    if (!isWithin(absolute, root)) return false;
    const std::string relative = absolute.lexically_relative(root);
    if (sensitive().coversForCertain(relative)) return true;
    // Settings such as a new `.npmrc` may be created.
    std::error_code error;
    return suspects == Suspects::refused && sensitive().matches(relative) &&
           (!absolute.filename().native().starts_with('.') || exists(absolute, error) || error);
  };
  const auto holds = [&](const Path& folder) {
    return isWithin(asciiLower(absolute.native()), asciiLower(folder.native()));
  };
  const std::vector<Path> own = privateFolders();
  return std::any_of(roots().paths().begin(), roots().paths().end(), coveredFrom) ||
         std::any_of(own.begin(), own.end(), holds);
}

workspace::RootedPath Locator::resolve(std::string_view path, workspace::LastLink last,
                                       Suspects suspects) const {
  workspace::RootedPath rooted = roots().resolve(path, last);
  // A link that has a sensitive name leads to a secret, whatever that is called.
  const Path spelled = roots().absolute(path).lexically_normal();
  if (isSensitive(rooted.absolute(), suspects) || isSensitive(spelled, suspects)) {
    throw Failure(Fault::sensitivePath,
                  fmt::format("{} may hold secrets, so the file tools do not read or change it. "
                              "Ask the user for what you need from it.",
                              path));
  }
  return rooted;
}

}  // namespace lockstep::edits
