#include "workspace/tree/notifier.hpp"

// FSEvents arrives late and kqueue needs a descriptor for each file, so folders are polled instead.
namespace lockstep::tree {

size_t Notifier::fairShare() { return 0; }

std::optional<Notifier::Watch> Notifier::add(const Path& /*folder*/, Interest /*interest*/) {
  return std::nullopt;
}

void Notifier::remove(Watch /*watch*/) {}

Notifier::Batch Notifier::drain() { return {}; }

}  // namespace lockstep::tree
