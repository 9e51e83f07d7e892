#include "sandbox/notices/overlay_renames.hpp"

namespace lockstep::sandbox {

OverlayRenames::OverlayRenames(const std::vector<Overlay>& overlays,
                               std::shared_ptr<NoticeObserver> next)
    : next_(std::move(next)) {
  for (const Overlay& overlay : overlays) {
    if (overlay.writable) sources_[overlay.target] = overlay.source;
  }
}

int OverlayRenames::before(const FileNotice& notice) {
#ifndef LOCKSTEP_PORTABLE
  if (notice.kind == FileNotice::Kind::rename && notice.mayReplace) {
    std::optional<int> answer;
    if (const auto target = sources_.find(notice.path); target != sources_.end()) {
      answer = moveContent(notice, target->second);
    } else if (const auto source = sources_.find(notice.source); source != sources_.end()) {
      answer = copyToBackup(notice, source->second);
    }
    if (answer) return *answer;
  }
#endif
  return passOn(notice);
}

}  // namespace lockstep::sandbox
