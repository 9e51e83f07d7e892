#include "server/commands/git_guard.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>

#include "base/async/loop.hpp"
#include "base/digest.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"
#include "sandbox/private_folder.hpp"
#include "workspace/text/diff.hpp"

namespace lockstep::commands {
namespace {

constexpr int deepestGitFolder = 32;

bool isPlainName(std::string_view text, std::string_view punctuation) {
  return std::ranges::all_of(text, [&](unsigned char c) {
    return std::isalnum(c) != 0 || c >= 0x80 ||
           punctuation.find(static_cast<char>(c)) != std::string_view::npos;
  });
}

/// These accept only what git itself writes, so that no other reading of the line is possible.
bool isBranchHeader(std::string_view line) {
  constexpr std::string_view start = "[branch \"";
  constexpr std::string_view end = "\"]";
  return line.size() > start.size() + end.size() && line.starts_with(start) &&
         line.ends_with(end) &&
         isPlainName(line.substr(start.size(), line.size() - start.size() - end.size()), "-_./+@#");
}

bool isTrackingLine(std::string_view line) {
  const auto sets = [&](std::string_view start, std::string_view punctuation) {
    return line.starts_with(start) && isPlainName(line.substr(start.size()), punctuation);
  };
  // A remote may also be a path or a URL, which is more than tracking.
  return sets("\tremote = ", "-_.") || sets("\tmerge = ", "-_./+@") || sets("\trebase = ", "");
}

bool isRealFolder(const Path& path) {
  struct stat status{};
  return ::lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

bool controlsGit(const Path& name) {
  const std::string lower = asciiLower(name.native());
  return lower == "config" || lower == "config.worktree" || lower == "commondir" ||
         lower == "hooks";
}

/// `depth` is how far below the outermost git directory its folder lies.
bool mayHoldGitDirectories(const Path& entry, int depth) {
  const std::string name = asciiLower(entry.filename().native());
  if (depth == 0) return name == "modules" || name == "worktrees";
  // A submodule can have any name, slashes included, so only a repository's bulk is passed over.
  std::error_code error;
  const bool bulk = name == "objects" || name == "refs" || name == "logs" || name == "lfs";
  return !bulk || !exists(entry.parent_path() / "HEAD", error) || exists(entry / "config", error);
}

/// Git can use a folder that cannot be listed, so that must not hide anything.
std::vector<Path> childNames(const Path& folder) {
  std::error_code error;
  if (::access(folder.c_str(), R_OK | X_OK) != 0) {
    std::filesystem::permissions(folder, std::filesystem::perms::owner_all,
                                 std::filesystem::perm_options::add, error);
  }
  std::vector<Path> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    names.push_back(entry.path().filename());
  }
  return names;
}

}  // namespace

std::string withoutBranchTracking(std::string_view config) {
  std::string kept;
  std::string_view header;
  bool continued = false;
  for (const std::string_view line : split(config, '\n')) {
    if (!continued && isBranchHeader(line)) {
      header = line;
    } else if (continued || (!line.empty() && (header.empty() || !isTrackingLine(line)))) {
      // Any other line belongs to the header above it, unless it opens a section itself.
      if (!header.empty() && !line.starts_with('[')) kept.append(header).append("\n");
      header = {};
      kept.append(line).append("\n");
      continued = line.ends_with('\\') || line.ends_with("\\\r");
    }
  }
  return kept;
}

GitGuard::GitGuard(std::vector<Path> folders, const workspace::ProtectedPaths& guarded)
    : folders_(std::move(folders)) {
  for (const workspace::GitLayout& layout : guarded.repositories) {
    others_.insert(others_.end(), layout.hookFolders.begin(), layout.hookFolders.end());
    others_.insert(others_.end(), layout.includedConfigs.begin(), layout.includedConfigs.end());
  }
  before_ = look();
}

GitGuard::Snapshot GitGuard::look() const {
  Snapshot snapshot;
  for (const Path& base : folders_) {
    if (!isRealFolder(base)) continue;
    lookAtGitDirectory(base, {}, 0, snapshot);
    for (const Path& other : others_) {
      if (other != base && isWithin(other, base)) {
        record(base, other.lexically_relative(base), 0, snapshot);
      }
    }
  }
  return snapshot;
}

void GitGuard::lookAtGitDirectory(const Path& base, const Path& relative, int depth,
                                  Snapshot& into) const {
  std::error_code error;
  for (const Path& name : childNames(base / relative)) {
    const Path child = relative / name;
    const bool leadsOn = mayHoldGitDirectories(base / child, depth);
    if (controlsGit(name) || (leadsOn && is_symlink(base / child, error)))
      record(base, child, 0, into);
    if (leadsOn && depth < deepestGitFolder && isRealFolder(base / child)) {
      lookAtGitDirectory(base, child, depth + 1, into);
    }
  }
}

void GitGuard::record(const Path& base, const Path& relative, int depth, Snapshot& into) {
  const Path path = base / relative;
  struct stat status{};
  if (relative.extension() == ".sample" || ::lstat(path.c_str(), &status) != 0) return;
  if (S_ISDIR(status.st_mode) && depth < deepestGitFolder) {
    for (const Path& name : childNames(path)) record(base, relative / name, depth + 1, into);
    return;
  }
  Entry entry;
  try {
    entry.content = workspace::readDisk({base, relative, path}).content;
  } catch (const Failure&) {
    entry.content.reset();
  }
  if (!entry.content) {
    entry.meaning =
        fmt::format("unreadable {} {} {}", status.st_ino, status.st_size, status.st_ctime);
  } else if (relative.filename() == "config" && !entry.content->symlink) {
    entry.meaning = "config " + withoutBranchTracking(entry.content->bytes());
  } else {
    entry.meaning = fmt::format("{:o} {}", status.st_mode, entry.content->digest());
  }
  into.insert_or_assign({base, relative}, std::move(entry));
}

std::vector<GitGuard::Key> GitGuard::changesIn(const Snapshot& after) const {
  std::vector<Key> keys;
  for (const auto& [key, entry] : after) {
    const auto old = before_.find(key);
    if (old == before_.end() || old->second.meaning != entry.meaning) keys.push_back(key);
  }
  for (const auto& [key, entry] : before_) {
    // A worktree or submodule that was removed whole leaves nothing to run.
    const Path folder = key.first / key.second.parent_path();
    const Path owner = folder.filename() == "hooks" ? folder.parent_path() : folder;
    std::error_code error;
    if (!after.contains(key) && isRealFolder(key.first) && exists(owner, error))
      keys.push_back(key);
  }
  return keys;
}

void GitGuard::restore(const Snapshot& snapshot, const std::vector<Key>& keys) {
  for (const auto& [base, relative] : keys) {
    // Making the folder first turns any link on the way into a folder.
    sandbox::makeFolderBeneath(base, relative.parent_path());
    sandbox::removeTree(base / relative);
  }
  for (const Key& key : keys) {
    const auto found = snapshot.find(key);
    if (found == snapshot.end()) continue;
    const std::optional<workspace::Content>& content = found->second.content;
    if (!content) continue;
    const auto& [base, relative] = key;
    sandbox::makeFolderBeneath(base, relative.parent_path());
    sandbox::removeTree(base / relative);
    if (content->symlink) {
      sandbox::linkBeneath(base, relative, content->bytes());
    } else {
      sandbox::writeBeneath(base, relative, content->bytes());
      ::chmod((base / relative).c_str(), static_cast<mode_t>(content->mode.value_or(0644) & 0777));
    }
  }
}

std::string GitGuard::describe(const Snapshot& after, const std::vector<Key>& keys,
                               const Path& keep) const {
  const auto bytesOf = [](const Snapshot& snapshot, const Key& key) {
    const auto found = snapshot.find(key);
    return found == snapshot.end() ? std::nullopt : workspace::bytesIn(found->second.content);
  };
  std::string diff;
  for (const Key& key : keys) {
    const Path name = key.first.filename() / key.second;
    const std::optional<std::string_view> changed = bytesOf(after, key);
    diff += workspace::diffFile(name.native(), bytesOf(before_, key), changed).text;
    if (changed) writePrivateFile(keep / name, *changed, Durability::cached);
  }
  return diff;
}

Task<std::optional<std::string>> GitGuard::settle(call::SessionContext& session, std::string callId,
                                                  std::stop_token stop) {
  const Path keep = session.folder() / "set-aside" / randomHex(4);
  Snapshot after;
  std::vector<Key> changed;
  std::string diff;
  co_await async::offload([&] {
    after = look();
    changed = changesIn(after);
    restore(before_, changed);
    diff = describe(after, changed, keep);
  });
  if (changed.empty()) co_return std::nullopt;

  std::vector<std::string> names;
  names.reserve(changed.size());
  for (const auto& [base, relative] : changed) names.push_back(base.filename() / relative);
  const std::string list = join(names, ", ");
  call::Question question;
  question.callId = std::move(callId);
  question.title =
      fmt::format("The command changed {}, which can make git run code. Keep that?", list);
  question.choices = {{call::Answer::allow, "Keep the change"},
                      {call::Answer::deny, "Leave it set aside"}};
  question.preview.diff = diff;
  bool approved = false;
  try {
    const call::Consent consent = co_await session.ask(question, std::move(stop));
    approved = consent.allowed();
  } catch (const Cancelled&) {
    approved = false;
  }

  if (approved) {
    co_await async::offload([&] {
      restore(after, changed);
      sandbox::removeTree(keep);
    });
    co_return fmt::format("The user approved the change to {}.", list);
  }
  session.notice(call::Level::warning,
                 fmt::format("A command's change to {} was set aside in {}.", list, keep.native()));
  co_return fmt::format(
      "The change to {} was taken back, because the user did not approve it. Do not try again.",
      list);
}

}  // namespace lockstep::commands
