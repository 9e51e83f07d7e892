#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "protocol/json.hpp"

namespace lockstep {

/// Decodes input into typed values. A wrong one throws `invalidArguments` naming its place, as in
/// "`files[0].path` must be a string, but it is a number." It refers to the value that it reads.
class JsonReader {
 public:
  explicit JsonReader(const Json& value, std::string place = {})
      : value_(&value), place_(std::move(place)) {}

  /// The member of an object. A member of a missing object is missing.
  JsonReader operator[](std::string_view key) const;
  /// False if missing or null.
  bool present() const { return !value_->isNull(); }
  const Json& json() const { return *value_; }
  const std::string& place() const { return place_; }

  const std::string& text() const;
  bool boolean() const;
  double number() const;
  int64_t integer(int64_t least = std::numeric_limits<int64_t>::min(),
                  int64_t most = std::numeric_limits<int64_t>::max()) const;
  std::vector<JsonReader> items() const;
  /// The index of the text among the choices.
  size_t oneOf(const std::vector<std::string>& choices) const;

  /// These accept a missing value.
  std::optional<std::string> optionalText() const;
  std::optional<int64_t> optionalInteger(int64_t least = std::numeric_limits<int64_t>::min(),
                                         int64_t most = std::numeric_limits<int64_t>::max()) const;
  bool booleanOr(bool fallback) const;
  std::vector<JsonReader> optionalItems() const;
  std::vector<std::string> optionalTexts() const;
  std::vector<std::pair<std::string, JsonReader>> optionalMembers() const;

  /// Throws "`place` <complaint>."
  [[noreturn]] void reject(std::string_view complaint) const;

 private:
  void require(bool satisfied, std::string_view expected) const;

  const Json* value_;
  std::string place_;
};

}  // namespace lockstep
