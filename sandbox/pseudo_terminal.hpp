#pragma once

#include "base/fd.hpp"

namespace lockstep::sandbox {

/// A new terminal that has nothing to do with the user's. All its descriptors are close-on-exec.
struct PseudoTerminal {
  static constexpr unsigned short columns = 160;
  static constexpr unsigned short rows = 50;

  /// Our side, twice, so that each direction can be closed alone. Neither blocks.
  Fd input;
  Fd output;
  /// The program's side.
  Fd device;

  static PseudoTerminal open();
};

}  // namespace lockstep::sandbox
