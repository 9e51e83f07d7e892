#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "sandbox/notices/notice.hpp"
#include "sandbox/policy.hpp"

namespace lockstep::commands {

/// Passes a command's notices on, and remembers the paths in them that its policy does not open
/// for writing. A notice comes before its call, so it cannot say whether that failed.
class WriteAttempts final : public sandbox::NoticeObserver {
 public:
  WriteAttempts(const sandbox::Policy& policy, Path home,
                std::shared_ptr<sandbox::NoticeObserver> next);

  int before(const sandbox::FileNotice& notice) override;
  std::optional<std::chrono::milliseconds> idle() override { return next_->idle(); }

  /// Since the last call: the first few that are protected or hidden, and then the first few that
  /// are merely not granted. Those include the box's private home, but nothing else in /tmp, /dev
  /// or /proc.
  std::vector<Path> takeUnopened();

 private:
  /// `unnames` if the call takes the name from the file that has it.
  void judge(const std::string& path, bool unnames);

  Path home_;
  std::shared_ptr<sandbox::NoticeObserver> next_;
  /// Whether each path of the policy may be written. The deepest decides.
  std::map<std::string, bool, std::less<>> rules_;
  /// These can be written, but not moved or removed.
  std::set<std::string> overlaid_;
  std::mutex mutex_;
  std::vector<std::string> closed_;
  std::vector<std::string> ungranted_;
};

}  // namespace lockstep::commands
