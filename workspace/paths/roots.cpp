#include "workspace/paths/roots.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <system_error>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "workspace/paths/spelling.hpp"

namespace lockstep::workspace {
namespace {

constexpr int maxLinksInPath = 40;
constexpr size_t maxPathBytes = 4096;

void pushParts(std::vector<std::string>& pending, std::string_view path) {
  const std::vector<std::string_view> parts = split(path, '/');
  for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
    if (!part->empty() && *part != ".") pending.emplace_back(*part);
  }
}

bool startsAtHome(std::string_view path) { return path == "~" || path.starts_with("~/"); }

std::string relativeTo(const Path& root, const Path& real) {
  std::string_view rest = std::string_view(real.native()).substr(root.native().size());
  if (rest.starts_with('/')) rest.remove_prefix(1);
  return std::string(rest);
}

}  // namespace

Path realPath(const Path& path, LastLink last) {
  // Unlike weakly_canonical(), this follows a link whose target does not exist yet.
  Path real = "/";
  std::vector<std::string> pending;
  pushParts(pending, path.native());
  int links = 0;
  while (!pending.empty()) {
    const std::string part = std::move(pending.back());
    pending.pop_back();
    if (part == "..") {
      real = real.parent_path();
      continue;
    }
    real /= part;
    std::error_code notLink;
    const Path target = std::filesystem::read_symlink(real, notLink);
    if (notLink || (pending.empty() && last == LastLink::keep)) {
      const bool present = !notLink || notLink == std::errc::invalid_argument;
      if (present) real.replace_filename(listedName(real));
      continue;
    }
    if (++links > maxLinksInPath) {
      throwSystemError(
          fmt::format("Cannot resolve {} within {} links", path.string(), maxLinksInPath), ELOOP);
    }
    real = target.is_absolute() ? Path("/") : real.parent_path();
    pushParts(pending, target.native());
  }
  return real;
}

Roots::Roots(const std::vector<Path>& folders) {
  for (const Path& folder : folders) {
    Path real = realPath(std::filesystem::absolute(folder));
    if (std::find(paths_.begin(), paths_.end(), real) == paths_.end()) {
      paths_.push_back(std::move(real));
    }
  }
}

RootedPath Roots::resolve(std::string_view path, LastLink last) const {
  if (path.find('\0') != std::string_view::npos || path.size() > maxPathBytes) {
    throw Failure(
        Fault::invalidArguments,
        fmt::format("A path cannot hold a NUL or be longer than {} bytes.", maxPathBytes));
  }
  if (paths_.empty()) {
    throw Failure(Fault::outsideWorkspace, "There is no workspace. Open a folder in the editor.");
  }
  const Path spelled = absolute(path);
  std::optional<RootedPath> rooted = locate(realPath(spelled, last));
  if (rooted) return std::move(*rooted);
  const bool byLink = locate(spelled.lexically_normal()).has_value();
  throw Failure(Fault::outsideWorkspace,
                fmt::format("{} {} outside the workspace. Use a path below {}.", path,
                            byLink ? "leads through a symbolic link to a place" : "is",
                            paths_.front().native()));
}

Path Roots::absolute(std::string_view path) const {
  if (!startsAtHome(path)) return paths_.front() / path;
  const Path home = environmentVariable("HOME").value_or("");
  if (!home.is_absolute()) {
    throw Failure(Fault::outsideWorkspace,
                  fmt::format("{} is in the home folder, which is not known. Use a path below {}.",
                              path, paths_.front().native()));
  }
  return home.native() + std::string(path.substr(1));
}

std::optional<RootedPath> Roots::locate(const Path& real) const {
  // An inner root is an entry of the outer one, so a command could swap it for a link.
  const Path* outermost = nullptr;
  for (const Path& root : paths_) {
    if (!isWithin(real, root)) continue;
    if (outermost == nullptr || isWithin(*outermost, root)) outermost = &root;
  }
  if (outermost == nullptr) return std::nullopt;
  return RootedPath{*outermost, relativeTo(*outermost, real), nameOf(real)};
}

std::string Roots::nameOf(const Path& real) const {
  if (paths_.empty() || !isWithin(real, paths_.front())) return real.string();
  const std::string relative = relativeTo(paths_.front(), real);
  if (startsAtHome(relative)) return "./" + relative;
  return relative.empty() ? "." : relative;
}

}  // namespace lockstep::workspace
