#include "server/drafts/start_layer.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "workspace/tree/folder.hpp"

namespace lockstep::drafts {
namespace {

/// What git puts at the top of its directory now and then. One that the user's git makes later
/// would have the draft's git wait for a lock, or take itself to be in the middle of a merge.
constexpr std::string_view passingGitFiles =
    "AUTO_MERGE BISECT_ANCESTORS_OK BISECT_EXPECTED_REV BISECT_HEAD BISECT_LOG BISECT_NAMES "
    "BISECT_START BISECT_TERMS CHERRY_PICK_HEAD COMMIT_EDITMSG FETCH_HEAD HEAD.lock "
    "MERGE_AUTOSTASH "
    "MERGE_HEAD MERGE_MODE MERGE_MSG MERGE_RR ORIG_HEAD ORIG_HEAD.lock REBASE_HEAD REVERT_HEAD "
    "SQUASH_MSG config.lock gc.pid index index.lock logs packed-refs packed-refs.lock "
    "packed-refs.new rebase-apply rebase-merge sequencer shallow shallow.lock";

/// Git replaces these by renaming, and never writes to them, so a hard link keeps one for nothing.
bool isOnlyEverReplaced(std::string_view name) {
  return name == "index" || name == "packed-refs" || name.starts_with("sharedindex.") ||
         name == "refs" || name == "reftable";
}

void copyModeOfFolder(const Path& real, const Path& copy) {
  const std::optional<tree::Stamp> stamp = tree::Stamp::of(real);
  if (stamp && stamp->kind() == tree::Kind::folder)
    ::chmod(copy.c_str(), (stamp->mode & ALLPERMS) | S_IRWXU);
}

/// The overlay shows the mode of the topmost layer that has a folder.
Path startFolderFor(const Overlay& overlay, const Path& real) {
  Path copy = overlay.within(overlay.start(), real);
  if (tree::Stamp::of(copy)) return copy;
  startFolderFor(overlay, real.parent_path());
  makePrivateFolders(copy);
  copyModeOfFolder(real, copy);
  return copy;
}

std::vector<tree::Folder::Item> itemsOfGitFolder(const Path& real) {
  const std::optional<tree::Folder> folder = tree::Folder::open(real, "");
  return folder ? folder->list() : std::vector<tree::Folder::Item>();
}

/// A file that has gone meanwhile is left out.
void keepGitFile(const Path& real, const Path& copy, bool mayLink) {
  if (mayLink && ::link(real.c_str(), copy.c_str()) == 0) return;
  // With its time, since git trusts the index only for files that are older than it.
  std::error_code error;
  const auto written = std::filesystem::last_write_time(real, error);
  if (!error) {
    std::filesystem::copy(real, copy, std::filesystem::copy_options::copy_symlinks, error);
  }
  if (!error && !is_symlink(copy)) std::filesystem::last_write_time(copy, written, error);
  if (error && error != std::errc::no_such_file_or_directory)
    throwSystemError("Cannot copy " + real.native(), error.value());
}

Path opaqueFolderFor(const Overlay& overlay, const Path& real) {
  Path copy = startFolderFor(overlay, real);
  makeOpaque(openFile(copy, O_RDONLY | O_DIRECTORY).get());
  return copy;
}

void keepGitTree(const Overlay& overlay, const Path& real, bool mayLink) {
  const Path copy = opaqueFolderFor(overlay, real);
  for (const auto& [name, kind] : itemsOfGitFolder(real)) {
    if (kind == tree::Kind::folder) keepGitTree(overlay, real / name, mayLink);
    if (kind == tree::Kind::file && !name.ends_with(".lock"))
      keepGitFile(real / name, copy / name, mayLink);
  }
}

/// Git appends to logs, so they must be copied. `git stash` and `git checkout -` need these two.
void keepGitLogs(const Overlay& overlay, const Path& logs) {
  constexpr size_t mostBytes = size_t{32} << 10;
  opaqueFolderFor(overlay, logs);
  if (std::optional<std::string> text = readFileIfPresent(logs / "HEAD")) {
    if (text->size() > mostBytes) text->erase(0, text->find('\n', text->size() - mostBytes) + 1);
    coverFile(overlay, logs / "HEAD", *text, 0644);
  }
  if (const std::optional<std::string> text = readFileIfPresent(logs / "refs/stash"))
    coverFile(overlay, logs / "refs/stash", *text, 0644);
}

/// So that what the draft began from outlasts the user's `git gc`. They are too large to copy.
void linkGitPacks(const Overlay& overlay, const Path& packs) {
  for (const auto& [name, kind] : itemsOfGitFolder(packs)) {
    if (kind != tree::Kind::file || !name.starts_with("pack-") || name.ends_with(".keep")) continue;
    const Path copy = startFolderFor(overlay, packs) / name;
    if (::link((packs / name).c_str(), copy.c_str()) != 0 && errno != ENOENT) return;
  }
}

/// A submodule's name may have slashes.
void freezeSubmodules(const Overlay& overlay, const Path& folder) {
  for (const auto& [name, kind] : itemsOfGitFolder(folder)) {
    if (kind != tree::Kind::folder) continue;
    if (tree::Stamp::of(folder / name / "HEAD")) {
      freezeGit(overlay, folder / name);
    } else {
      freezeSubmodules(overlay, folder / name);
    }
  }
}

}  // namespace

void makeLayers(const Overlay& overlay) {
  for (const Path& folder : {overlay.start(), overlay.upper()}) makePrivateFolders(folder);
  copyModeOfFolder(overlay.target, overlay.upper());
}

void freezeGit(const Overlay& overlay, const Path& gitDir) {
  const Path copy = startFolderFor(overlay, gitDir);
  if (tree::Stamp::of(copy / "HEAD")) return;
  const std::vector<std::string_view> passing = split(passingGitFiles, ' ');
  std::vector<tree::Folder::Item> items = itemsOfGitFolder(gitDir);
  // Git moves references from refs/ to packed-refs, so those who read both must start with refs/.
  std::ranges::reverse(items);
  for (const auto& [name, kind] : items) {
    const Path real = gitDir / name;
    if (kind == tree::Kind::link && (name == "refs" || name == "logs" || name == "packed-refs")) {
      throw Failure(Fault::unsupported,
                    fmt::format("This workspace cannot have a draft. {} is a symbolic link, so git "
                                "would write through it to the real repository.",
                                real.native()));
    }
    const bool isState = name == "HEAD" || isOnlyEverReplaced(name) ||
                         (std::ranges::count(passing, name) > 0 && !name.ends_with(".lock") &&
                          !name.ends_with(".new") && name != "gc.pid");
    if (kind != tree::Kind::folder) {
      if (isState) keepGitFile(real, copy / name, isOnlyEverReplaced(name));
    } else if (name == "logs") {
      keepGitLogs(overlay, real);
    } else if (name == "objects") {
      linkGitPacks(overlay, real / "pack");
    } else if (name == "modules") {
      freezeSubmodules(overlay, real);
    } else if (isState) {
      keepGitTree(overlay, real, isOnlyEverReplaced(name));
    }
  }
  // One inode serves for all, since making each its own takes longer than all the rest.
  const Fd folder = openFile(copy, O_RDONLY | O_DIRECTORY);
  const std::string first = "index.lock";
  makeWhiteout(folder.get(), first);
  for (const std::string_view name : passing) {
    const std::string other(name);
    if (::linkat(folder.get(), first.c_str(), folder.get(), other.c_str(), 0) != 0)
      makeWhiteout(folder.get(), other);
  }
}

void coverFile(const Overlay& overlay, const Path& file, std::string_view bytes, uint32_t mode) {
  const Path copy = startFolderFor(overlay, file.parent_path()) / file.filename();
  const Fd written = openFile(copy, O_WRONLY | O_CREAT | O_TRUNC);
  writeAll(written.get(), bytes, copy.native());
  ::fchmod(written.get(), static_cast<mode_t>(mode & ALLPERMS));
}

}  // namespace lockstep::drafts
