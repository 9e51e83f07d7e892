#include "server/model/facts.hpp"

#include <algorithm>

#include "server/model/types.hpp"

namespace lockstep::model {

void Facts::fillFrom(const Facts& weaker) {
  if (!contextWindow) contextWindow = weaker.contextWindow;
  if (!maxOutputTokens) maxOutputTokens = weaker.maxOutputTokens;
  if (!price) {
    price = weaker.price;
    longPrice = weaker.longPrice;
  }
  if (!vision) vision = weaker.vision;
  if (!efforts) efforts = weaker.efforts;
  if (!thinkingBudget) thinkingBudget = weaker.thinkingBudget;
}

std::optional<double> costOf(const Usage& usage, const Facts& facts) {
  if (!facts.price) return std::nullopt;
  const Price& price =
      facts.longPrice && usage.input > facts.longPrice->above ? *facts.longPrice : *facts.price;
  const auto charge = [](int64_t tokens, double rate) {
    return static_cast<double>(std::max<int64_t>(tokens, 0)) * rate;
  };
  return (charge(usage.input - usage.cached - usage.cacheWrite, price.input) +
          charge(usage.cached, price.cacheRead.value_or(price.input)) +
          charge(usage.cacheWrite, price.cacheWrite.value_or(price.input)) +
          charge(usage.output, price.output)) /
         1e6;
}

}  // namespace lockstep::model
