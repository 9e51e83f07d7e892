#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "server/model/errors.hpp"
#include "server/model/types.hpp"

namespace lockstep::model {

/// What is left out of a request because the provider refused it.
struct Concessions {
  /// The signed reasoning of all the replies so far.
  bool signatures = false;
  bool reasoningSummary = false;
  bool effort = false;
  /// The output limit that the catalogue gave.
  bool outputLimit = false;
  /// The tools whose schemas are given in words instead.
  std::set<std::string> schemas;
};

struct Remedy {
  Concessions concessions;
  /// A sentence for the user.
  std::string description;
};

/// The further concessions that the error points to, the likeliest first.
std::vector<Remedy> remediesFor(const ProviderError& error, const Concessions& made,
                                std::span<const ToolDefinition> tools);

/// The member of `providerData` that marks a reply to a request without signatures. Its own are
/// bound to that request, so those before it stay out for good.
inline constexpr std::string_view dropsEarlierSignatures = "dropsEarlierSignatures";

}  // namespace lockstep::model
