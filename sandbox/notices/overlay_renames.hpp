#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "sandbox/notices/notice.hpp"
#include "sandbox/policy.hpp"

namespace lockstep::sandbox {

/// Lets a command replace an overlaid file by renaming another over it, as `sed -i` and many
/// formatters do. The kernel refuses that for a mount point, so this moves the content instead.
/// Where `sed -i.bak` or `perl -i.bak` first renames the file to its backup, this copies it. Every
/// other notice is passed on.
class OverlayRenames final : public NoticeObserver {
 public:
  /// `next` may be null.
  OverlayRenames(const std::vector<Overlay>& overlays, std::shared_ptr<NoticeObserver> next);

  int before(const FileNotice& notice) override;
  std::optional<std::chrono::milliseconds> idle() override {
    return next_ ? next_->idle() : std::nullopt;
  }

 private:
  /// Gives what `before` does, or nothing if the kernel is to deal with it.
  std::optional<int> moveContent(const FileNotice& notice, const Path& standIn);
  std::optional<int> copyToBackup(const FileNotice& notice, const Path& standIn);
  int passOn(const FileNotice& notice) { return next_ ? next_->before(notice) : 0; }

  /// The source of each writable overlay, by its target.
  std::map<std::string, Path> sources_;
  std::shared_ptr<NoticeObserver> next_;
};

}  // namespace lockstep::sandbox
