#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <csignal>
#include <cstdlib>

#include "base/async/loop.hpp"
#include "tests/support/scratch.hpp"

int main(int argc, char** argv) {
  std::signal(SIGPIPE, SIG_IGN);
  const lockstep::testing::Scratch home;
  ::setenv("HOME", home.path().c_str(), 1);
  for (const char* name : {"LOCKSTEP_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME"}) ::unsetenv(name);
  const int failed = doctest::Context(argc, argv).run();
  lockstep::async::stopPool();
  return failed;
}
