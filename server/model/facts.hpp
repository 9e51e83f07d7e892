#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace lockstep::model {

/// US dollars for a million tokens.
struct Price {
  double input = 0;
  double output = 0;
  /// Where one of these is missing, such tokens cost the same as `input`.
  std::optional<double> cacheRead;
  std::optional<double> cacheWrite;
  /// For a long request's price: how many tokens of input it starts above.
  int64_t above = 0;

  void fields(auto& f) {
    f("input", input);
    f("output", output);
    f("cacheRead", cacheRead);
    f("cacheWrite", cacheWrite);
    f.unlessEmpty("above", above);
  }
};

/// What one source knows of a model. The `models` setting, the built-in table and the stored copy
/// of models.dev all have this shape.
struct Facts {
  std::optional<int64_t> contextWindow;
  std::optional<int64_t> maxOutputTokens;
  std::optional<Price> price;
  /// Takes the place of `price` for the whole of a long request.
  std::optional<Price> longPrice;
  /// Whether it reads images.
  std::optional<bool> vision;
  /// In the API's words, with "none" if reasoning can be turned off. Empty if it takes no effort.
  std::optional<std::vector<std::string>> efforts;
  /// An older Claude, which is given a number of tokens to think for instead of a level.
  std::optional<bool> thinkingBudget;

  /// Takes what is missing here from a source that counts for less.
  void fillFrom(const Facts& weaker);

  void fields(auto& f) {
    f("contextWindow", contextWindow);
    f("maxOutputTokens", maxOutputTokens);
    f("price", price);
    f("longPrice", longPrice);
    f("vision", vision);
    f("efforts", efforts);
    f("thinkingBudget", thinkingBudget);
  }
};

struct Usage;

/// In US dollars. Nothing if the price is unknown.
std::optional<double> costOf(const Usage& usage, const Facts& facts);

}  // namespace lockstep::model
