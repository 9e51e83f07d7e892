#pragma once

#include "base/fd.hpp"

namespace lockstep::front {

/// Standard input and output, taken for a protocol's own use. Descriptor 0 then reads nothing and
/// descriptor 1 is standard error, so no library or child can read a request or break a frame.
struct ProtocolStreams {
  Fd input;
  Fd output;

  static ProtocolStreams take();
};

}  // namespace lockstep::front
