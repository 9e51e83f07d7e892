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
    const auto standIn = sources_.find(notice.path);
    const std::optional<int> answer =
        standIn == sources_.end() ? std::nullopt : moveContent(notice, standIn->second);
    if (answer) return *answer;
  }
#endif
  return passOn(notice);
}

}  // namespace lockstep::sandbox
