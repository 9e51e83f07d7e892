#pragma once

#include <string>
#include <vector>

namespace lockstep::agent {

/// One thing that the model is told about its situation. It is part of the system prompt at first,
/// and a later change comes as a message.
struct Topic {
  std::string name;
  /// Whole sentences. Empty if there is nothing to say.
  std::string text;
};

using Topics = std::vector<Topic>;

}  // namespace lockstep::agent
