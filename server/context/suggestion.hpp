#pragma once

#include <string>

namespace lockstep::context {

/// One item of `context/complete`.
struct Suggestion {
  std::string label;
  std::string kind;
  std::string uri;
  std::string insertText;
  std::string detail;
  /// As `FuzzyQuery` gives it.
  int score = 0;
  /// Those of a higher tier come first, whatever their scores.
  int tier = 0;
};

}  // namespace lockstep::context
