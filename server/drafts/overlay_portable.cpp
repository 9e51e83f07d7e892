#include "base/failure.hpp"
#include "server/drafts/overlay.hpp"

namespace lockstep::drafts {
namespace {

[[noreturn]] void throwNoOverlays() {
  throw Failure(Fault::unsupported,
                "Drafts need Linux's overlay file system, which this system does not have. Use an "
                "ordinary session, in a git worktree if it must stay apart from your files.");
}

}  // namespace

void requireOverlays(const Overlay& /*overlay*/) { throwNoOverlays(); }

// NOLINTNEXTLINE(performance-unnecessary-value-param)
void enterOverlays(std::vector<Overlay> /*overlays*/, const std::optional<Path>& /*readOnly*/) {
  throwNoOverlays();
}

Privilege::Privilege() = default;
Privilege::~Privilege() = default;

void forgetLookups(const Path& /*target*/) { throwNoOverlays(); }
bool isOpaque(int /*folder*/) { throwNoOverlays(); }
void makeOpaque(int /*folder*/) { throwNoOverlays(); }
void makeWhiteout(int /*folder*/, const std::string& /*name*/) { throwNoOverlays(); }

}  // namespace lockstep::drafts
