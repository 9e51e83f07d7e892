#include "server/drafts/upper.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/failure.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"

namespace lockstep::drafts {
namespace {

constexpr std::string_view pinnedHeader = "lockstep draft pins 1\n";

}  // namespace

Upper::Upper(const Path& draftFolder, Overlay overlay) : overlay_(std::move(overlay)) {
  const Path file = draftFolder / "pinned";
  const std::string text = readFileIfPresent(file).value_or("");
  log_ = openFile(file, O_WRONLY | O_CREAT | O_APPEND);
  isNew_ = text.empty();
  if (isNew_) {
    writeAll(log_.get(), pinnedHeader, file.native());
    return;
  }
  if (!text.starts_with(pinnedHeader)) {
    throw Failure(Fault::unsupported,
                  fmt::format("{} is damaged, or from a later release. Update Lockstep, or discard "
                              "the draft.",
                              file.native()));
  }
  size_t at = pinnedHeader.size();
  for (size_t end = 0; (end = text.find('\0', at)) != std::string::npos; at = end + 1) {
    if (end > at + 2) (text[at] == 'l' ? lost_ : pinned_).insert(text.substr(at + 2, end - at - 2));
  }
  // A record that a crash has cut short is made again.
  if (::ftruncate(log_.get(), static_cast<off_t>(at)) != 0)
    throwSystemError("Cannot mend the draft's list of pinned files");
}

void Upper::note(char type, const std::string& path, Paths& into) {
  if (into.contains(path)) return;
  const off_t end = ::lseek(log_.get(), 0, SEEK_END);
  try {
    writeAll(log_.get(), fmt::format("{} {}{}", type, path, '\0'), "the draft's pinned files");
  } catch (const Failure&) {
    std::ignore = ::ftruncate(log_.get(), end);
    throw;
  }
  into.insert(path);
}

bool Upper::isPinned(std::string_view path) const {
  for (; !path.empty(); path = tree::parentPath(path)) {
    if (pinned_.contains(path)) return true;
  }
  return false;
}

std::optional<tree::Folder> Upper::open(std::string_view folder) const {
  return tree::Folder::open(overlay_.upper(), folder);
}

Upper::Found Upper::find(std::string_view path) const {
  std::optional<tree::Folder> folder = open("");
  Found found{.has = Has::folder};
  if (path.empty()) return found;
  for (const std::string_view part : split(path, '/')) {
    if (!folder) return {Has::deleted, true};
    found.covered = found.covered || isOpaque(folder->fd());
    const std::string name(part);
    const std::optional<tree::Stamp> stamp = folder->stamp(name);
    if (!stamp) return {found.covered ? Has::deleted : Has::nothing, found.covered};
    const tree::Kind kind = stamp->kind();
    found.has = kind == tree::Kind::other ? Has::deleted : Has::file;
    if (kind == tree::Kind::folder) found.has = Has::folder;
    folder = kind == tree::Kind::folder ? folder->child(name) : std::nullopt;
  }
  return found;
}

Upper::Has Upper::at(std::string_view path) const {
  const Has has = find(path).has;
  return has == Has::nothing && isPinned(path) ? Has::deleted : has;
}

tree::Folder Upper::copyUp(std::string_view folder) const {
  std::optional<tree::Folder> copy = open(folder);
  if (copy) return std::move(*copy);
  const std::optional<tree::Folder> shown = tree::Folder::open(overlay_.target, folder);
  if (shown && ::fchown(shown->fd(), static_cast<uid_t>(-1), static_cast<gid_t>(-1)) != 0) {
    const int error = errno;
    if (error == EOVERFLOW) {
      throw Failure(Fault::unsupported,
                    fmt::format("The folder {} belongs to another user, or to a group that is not "
                                "your primary one. Change that with chown.",
                                folder));
    }
    throwSystemError(fmt::format("Cannot copy the folder {} into the draft", folder), error);
  }
  copy = open(folder);
  if (!copy) throw Failure(Fault::stale, fmt::format("{} keeps changing. Try again.", folder));
  return std::move(*copy);
}

bool Upper::seal(const std::string& path) const {
  const auto [has, covered] = find(path);
  if (covered) return false;
  if (has == Has::nothing) {
    makeWhiteout(copyUp(tree::parentPath(path)).fd(), std::string(tree::baseName(path)));
    return true;
  }
  const std::optional<tree::Folder> folder = has == Has::folder ? open(path) : std::nullopt;
  if (!folder || isOpaque(folder->fd())) return false;
  makeOpaque(folder->fd());
  return true;
}

bool placeFile(const tree::Folder& folder, const std::string& name, std::string_view bytes,
               uint32_t mode, const std::function<bool()>& stillWanted) {
  // Always the same staging name, so that the next attempt removes one that a crash has left.
  constexpr const char* staged = ".lockstep-pin.tmp";
  const std::string action = "Cannot write " + name + " in the draft";
  ::unlinkat(folder.fd(), staged, 0);
  const ScopeExit tidy([&] { ::unlinkat(folder.fd(), staged, 0); });
  if (S_ISLNK(mode)) {
    if (::symlinkat(std::string(bytes).c_str(), folder.fd(), staged) != 0) throwSystemError(action);
  } else {
    const Fd file(::openat(folder.fd(), staged, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!file) throwSystemError(action);
    writeAll(file.get(), bytes, name);
    if (::fchmod(file.get(), static_cast<mode_t>(mode & ALLPERMS)) != 0) throwSystemError(action);
  }
  if (stillWanted && !stillWanted()) return true;
  if (::renameat(folder.fd(), staged, folder.fd(), name.c_str()) == 0) return true;
  if (errno != EISDIR && errno != ESTALE) throwSystemError(action);
  return false;
}

}  // namespace lockstep::drafts
