#include "sandbox/outside.hpp"
#include "server/cli/command_line.hpp"
#include "server/media/converter.hpp"

int main(int argc, char** argv) {
  using namespace lockstep;
  if (argc == 3 && argv[1] == media::converterOption) media::runConverter(argv[2]);
  if (argc == 2 && argv[1] == sandbox::outsideOption) return sandbox::runOutsideHelper();
  return cli::runCommandLine(argc, argv);
}
