#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "protocol/json.hpp"

namespace lockstep::model {

/// An error in a provider's own words.
struct ProviderError {
  std::string message;
  std::string code;
  std::string type;
  /// The member of the request that it is about, if the provider says.
  std::string param;
  /// How long it asks to be left alone, in a member or in its message.
  std::optional<std::chrono::milliseconds> wait;

  /// Reads any of the shapes that providers give an error, in a body or in a stream.
  static ProviderError from(const Json& body);
  /// The same for a body that may not be JSON.
  static ProviderError fromText(const std::string& body);

  /// Whether any of these, given in lower case, is in its message, code, type or param.
  bool mentions(std::initializer_list<std::string_view> phrases) const;

  bool isOverflow() const;
  bool isRateLimit() const;
  /// A refusal that waiting does not cure.
  bool isOutOfCredit() const;
  /// The provider could not parse the tool call that its model wrote.
  bool isMalformedCall() const;
  /// For an error inside a stream, which has no status to judge by.
  bool mayPass() const;
};

}  // namespace lockstep::model
