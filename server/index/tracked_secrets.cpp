#include "server/index/tracked_secrets.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "workspace/git/index.hpp"
#include "workspace/paths/git_layout.hpp"

namespace lockstep::index {
namespace {

/// Then a record "INODE PATH" for each file, ended by NUL.
constexpr std::string_view maskedHeader = "lockstep masked 1\n";

bool hasContent(const Path& path, const tree::Stamp& stamp, const git::ObjectId& blob) {
  constexpr uint64_t limit = uint64_t{16} << 20;
  try {
    const std::optional<tree::Folder> folder = tree::Folder::open(path.parent_path(), "");
    const auto bytes = folder ? folder->read(path.filename(), stamp, limit) : std::nullopt;
    return bytes && git::isIdOf(blob, *bytes);
  } catch (const Failure&) {
    return false;
  }
}

}  // namespace

struct TrackedSecrets::Open {
  Path workTree;
  std::optional<git::Index> index;
};

TrackedSecrets::TrackedSecrets(Path memory, const Path& inherited) : memory_(std::move(memory)) {
  const std::string text =
      readFileIfPresent(tree::Stamp::of(memory_) ? memory_ : inherited).value_or("");
  if (text.empty() || text.front() == '\0') return;
  if (!text.starts_with(maskedHeader)) {
    throw Failure(Fault::unsupported, fmt::format("{} was written by a newer Lockstep. Upgrade, or "
                                                  "remove that file.",
                                                  memory_.string()));
  }
  for (const std::string_view record :
       split(std::string_view(text).substr(maskedHeader.size()), '\0')) {
    const size_t space = record.find(' ');
    if (space == std::string_view::npos) continue;
    std::from_chars(record.data(), record.data() + space, hidden_[record.substr(space + 1)]);
  }
}

bool TrackedSecrets::holds(const Path& workTree, const Path& path, const tree::Stamp& stamp) {
  const bool isFolder = stamp.kind() == tree::Kind::folder;
  const std::optional<git::ObjectId> blob =
      staged(workTree, path.lexically_relative(workTree), isFolder);
  if (!blob) return false;
  return isFolder || !wasHidden(path, stamp.inode) || hasContent(path, stamp, *blob);
}

bool TrackedSecrets::wasHidden(const Path& path, uint64_t inode) const {
  if (std::any_of(hidden_.begin(), hidden_.end(), [&](const auto& hidden) {
        return hidden.second == inode || isWithin(path, hidden.first);
      })) {
    return true;
  }
  // It may lie in a hidden folder that has been moved.
  const std::optional<tree::Stamp> parent = tree::Stamp::of(path.parent_path());
  return parent && path.parent_path().has_relative_path() &&
         wasHidden(path.parent_path(), parent->inode);
}

std::optional<git::ObjectId> TrackedSecrets::staged(const Path& workTree, const std::string& path,
                                                    bool isFolder) {
  Answers& answers = repositories_[workTree];
  if (answers.gitDir.empty()) {
    const std::optional<workspace::GitLayout> layout = workspace::findGitLayout(workTree);
    if (!layout || layout->workTree != workTree) return std::nullopt;
    answers.gitDir = layout->gitDir;
  }
  const std::optional<tree::Stamp> index = tree::Stamp::of(answers.gitDir / "index");
  if (std::exchange(answers.index, index) != index) {
    answers.staged.clear();
    open_.reset();
  }
  if (!index) return std::nullopt;

  const std::string key = isFolder ? path + '/' : path;
  if (const auto known = answers.staged.find(key); known != answers.staged.end()) {
    return known->second;
  }
  if (!open_ || open_->workTree != workTree) {
    open_ = std::make_shared<Open>(Open{workTree, git::Index::read(answers.gitDir)});
  }
  std::optional<git::ObjectId>& answer = answers.staged[key];
  if (const std::optional<git::Index>& entries = open_->index; entries && !isFolder) {
    answer = entries->staged(path);
  } else if (entries && entries->hasEntriesBelow(path)) {
    answer.emplace();
  }
  return answer;
}

void TrackedSecrets::remember(const std::vector<SensitivePath>& hidden) {
  open_.reset();
  std::map<Path, uint64_t> now;
  for (const SensitivePath& path : hidden) now[path.path] = path.inode;
  if (now == hidden_) return;
  std::string text(maskedHeader);
  for (const auto& [path, inode] : now) text += fmt::format("{} {}{}", inode, path.string(), '\0');
  writePrivateFile(memory_, text, Durability::cached);
  hidden_ = std::move(now);
}

}  // namespace lockstep::index
