#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::testing {

/// Seeded choices that come out the same with every standard library.
class Dice {
 public:
  explicit Dice(uint32_t seed) : engine_(seed) {}

  size_t below(size_t bound) { return engine_() % bound; }

  /// Up to `most` of the pieces, joined.
  std::string text(const std::vector<std::string_view>& pieces, size_t most) {
    std::string result;
    for (size_t count = below(most + 1); count > 0; --count) result += pieces[below(pieces.size())];
    return result;
  }

 private:
  std::mt19937 engine_;
};

}  // namespace lockstep::testing
