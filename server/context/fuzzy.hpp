#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace lockstep::context {

/// Matches names that hold a query's characters in order, in any ASCII letter case.
class FuzzyQuery {
 public:
  explicit FuzzyQuery(std::string_view query);

  /// One bit for each kind of character. Kept with a name, it turns most queries away at once.
  static uint64_t maskOf(std::string_view text);
  bool mayMatch(uint64_t mask) const { return (mask_ & ~mask) == 0; }

  /// Higher is better: a whole name, then its start, then a piece of it or of its path, then
  /// scattered letters. Among equals, the shallower and shorter path wins.
  std::optional<int> score(std::string_view path) const;

 private:
  /// Nothing unless the characters occur in order.
  std::optional<int> scatteredScore(std::string_view text) const;
  /// Nothing unless they occur side by side.
  std::optional<int> pieceScore(std::string_view text) const;

  std::string query_;
  uint64_t mask_;
};

}  // namespace lockstep::context
