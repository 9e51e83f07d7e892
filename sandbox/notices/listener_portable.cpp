#include "sandbox/notices/listener.hpp"

// No backend asks for notices on these systems.
namespace lockstep::sandbox {

bool Caller::hasReturned() const { return true; }

void NoticeListener::serve(const Fd& /*source*/, const Fd& /*stopping*/,
                           NoticeObserver& /*observer*/) {}

}  // namespace lockstep::sandbox
