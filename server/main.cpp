#include "server/cli/command_line.hpp"
#include "server/media/converter.hpp"

int main(int argc, char** argv) {
  using namespace lockstep;
  if (argc == 3 && argv[1] == media::converterOption) media::runConverter(argv[2]);
  return cli::runCommandLine(argc, argv);
}
