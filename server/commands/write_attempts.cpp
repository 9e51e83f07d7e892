#include "server/commands/write_attempts.hpp"

#include <algorithm>

#include "workspace/tree/relative_path.hpp"

namespace lockstep::commands {

WriteAttempts::WriteAttempts(const sandbox::Policy& policy,
                             std::shared_ptr<sandbox::NoticeObserver> next)
    : next_(std::move(next)), rules_{{"/tmp", true}, {"/dev", true}, {"/proc", true}} {
  for (const Path& path : policy.roots) rules_[path] = policy.rootsWritable;
  for (const Path& path : policy.write) rules_[path] = true;
  for (const Path& path : policy.protectedPaths) rules_[path] = false;
  for (const Path& path : policy.hidden) rules_[path] = false;
}

int WriteAttempts::before(const sandbox::FileNotice& notice) {
  using Kind = sandbox::FileNotice::Kind;
  if (notice.kind == Kind::rename || notice.kind == Kind::exchange) judge(notice.source);
  // `mkdir -p` tries to make each folder on its way.
  std::error_code ignored;
  if (notice.kind != Kind::makeFolder || !std::filesystem::exists(notice.path, ignored)) {
    judge(notice.path);
  }
  return next_->before(notice);
}

void WriteAttempts::judge(const std::string& path) {
  constexpr size_t mostRemembered = 64;
  auto rule = rules_.end();
  for (std::string_view at = path; !at.empty() && rule == rules_.end(); at = tree::parentPath(at)) {
    rule = rules_.find(at);
  }
  if (path.empty() || (rule != rules_.end() && rule->second)) return;
  const std::lock_guard lock(mutex_);
  std::vector<std::string>& paths = rule == rules_.end() ? ungranted_ : closed_;
  if (paths.size() < mostRemembered && std::ranges::find(paths, path) == paths.end()) {
    paths.push_back(path);
  }
}

std::vector<Path> WriteAttempts::unopened() const {
  const std::lock_guard lock(mutex_);
  std::vector<Path> paths(closed_.begin(), closed_.end());
  paths.insert(paths.end(), ungranted_.begin(), ungranted_.end());
  return paths;
}

}  // namespace lockstep::commands
