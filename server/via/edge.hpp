#pragma once

#include <string>
#include <vector>

namespace lockstep::via {

/// As the command line has them.
struct Options {
  std::string command;
  std::vector<std::string> maps;
  int timeoutSeconds = 30;
};

/// Speaks the protocol on standard input and output, for a server that it starts behind the command
/// and starts again whenever the connection is lost.
int runEdge(const Options& options);

}  // namespace lockstep::via
