// $LOCKSTEP_FUZZ names the target.

#include "base/text.hpp"
#include "tests/fuzz/targets.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  static const std::string name = lockstep::environmentVariable("LOCKSTEP_FUZZ").value_or("");
  lockstep::fuzz::run(name, {data, size});
  return 0;
}
