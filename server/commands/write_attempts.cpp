#include "server/commands/write_attempts.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "workspace/tree/relative_path.hpp"

namespace lockstep::commands {
namespace {

/// Git refreshes its index in passing, and LFS installs its hooks. Both do as well without.
bool isIncidentalToGit(const sandbox::FileNotice& notice) {
  const bool isIndex = notice.path.ends_with("/index.lock");
  if (!isIndex && notice.path.find("/hooks") == std::string::npos) return false;
  std::string line;
  try {
    line = readFileIfPresent(fmt::format("/proc/{}/cmdline", notice.caller.thread)).value_or("");
  } catch (const Failure&) {
    return false;
  }
  const std::vector<std::string_view> words = split(line, '\0');
  if (!isIndex) return words.size() > 1 && words[1] == "filter-process";
  return std::ranges::any_of(words, [](std::string_view word) {
    return word == "status" || word == "diff" || word == "describe";
  });
}

}  // namespace

WriteAttempts::WriteAttempts(const sandbox::Policy& policy, Path home,
                             std::shared_ptr<sandbox::NoticeObserver> next)
    : home_(std::move(home)),
      next_(std::move(next)),
      rules_{{"/tmp", true}, {"/dev", true}, {"/proc", true}} {
  for (const Path& path : policy.roots) rules_[path] = policy.rootsWritable;
  for (const Path& path : policy.write) rules_[path] = true;
  for (const Path& path : policy.protectedPaths) rules_[path] = false;
  for (const Path& path : policy.hidden) rules_[path] = false;
  for (const sandbox::Overlay& overlay : policy.overlays) {
    if (overlay.writable) overlaid_.insert(overlay.target);
  }
}

int WriteAttempts::before(const sandbox::FileNotice& notice) {
  using Kind = sandbox::FileNotice::Kind;
  if (isIncidentalToGit(notice)) return next_->before(notice);
  const bool moves = notice.kind == Kind::rename || notice.kind == Kind::exchange;
  if (moves) judge(notice.source, true);
  // `mkdir -p` tries to make each folder on its way.
  std::error_code ignored;
  if (notice.kind != Kind::makeFolder || !std::filesystem::exists(notice.path, ignored)) {
    judge(notice.path, (moves && notice.mayReplace) || notice.kind == Kind::remove);
  }
  return next_->before(notice);
}

void WriteAttempts::judge(const std::string& path, bool unnames) {
  constexpr size_t mostRemembered = 64;
  auto rule = rules_.end();
  for (std::string_view at = path; !at.empty() && rule == rules_.end(); at = tree::parentPath(at)) {
    rule = rules_.find(at);
  }
  const bool inTmp = rule != rules_.end() && rule->first == "/tmp";
  if (inTmp && home_.native().starts_with("/tmp/") && isWithin(path, home_)) rule = rules_.end();
  const bool open = rule != rules_.end() && rule->second && !(unnames && overlaid_.contains(path));
  if (path.empty() || open) return;
  const std::lock_guard lock(mutex_);
  std::vector<std::string>& paths = rule == rules_.end() ? ungranted_ : closed_;
  if (paths.size() < mostRemembered && std::ranges::find(paths, path) == paths.end()) {
    paths.push_back(path);
  }
}

std::vector<Path> WriteAttempts::takeUnopened() {
  const std::lock_guard lock(mutex_);
  std::vector<Path> paths(closed_.begin(), closed_.end());
  paths.insert(paths.end(), ungranted_.begin(), ungranted_.end());
  closed_.clear();
  ungranted_.clear();
  return paths;
}

}  // namespace lockstep::commands
