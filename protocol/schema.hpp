#pragma once

#include <string>
#include <vector>

#include "protocol/json.hpp"

namespace lockstep::protocol {

struct SchemaIssue {
  /// The value's place, such as `files[0].path`. Empty for the whole value.
  std::string place;
  /// A sentence that names the place and the fix.
  std::string message;
  /// A member that `"additionalProperties": false` does not allow.
  bool unknownMember = false;
};

/// Checks a value against the part of JSON Schema that tools and settings use: `type`, `nullable`,
/// `enum`, `const`, `properties`, `required`, `additionalProperties`, `items`, `prefixItems`,
/// `anyOf`, `oneOf` (as `anyOf`), local `$ref`, and bounds on numbers and sizes. Other keywords
/// accept anything, so beside `patternProperties` no member is unknown.
std::vector<SchemaIssue> checkSchema(const Json& schema, const Json& value);

}  // namespace lockstep::protocol
