#pragma once

#include <string>

#include "protocol/json.hpp"

namespace lockstep::model {

/// An error in a provider's own words.
struct ProviderError {
  std::string message;
  std::string code;
  std::string type;

  /// Reads any of the shapes that providers give an error, in a body or in a stream.
  static ProviderError from(const Json& body);

  bool isOverflow() const;
  bool mentionsImages() const;
  /// A 429 that waiting does not cure.
  bool isOutOfCredit() const;
  /// For an error inside a stream, which has no status to judge by.
  bool mayPass() const;
};

}  // namespace lockstep::model
