#include "protocol/schema.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace lockstep::protocol {
namespace {

// An MCP server's schema is not trusted: its references could loop, or branch without end.
constexpr size_t maxSchemaSteps = 1'000'000;
constexpr size_t maxSchemaDepth = 2 * Json::maxDepth;

bool hasType(const Json& value, std::string_view type) {
  if (type == "string") return value.isString();
  if (type == "integer") return value.isInteger();
  if (type == "number") return value.isNumber();
  if (type == "boolean") return value.isBool();
  if (type == "array") return value.isArray();
  if (type == "object") return value.isObject();
  // A name that JSON Schema lacks, such as "any", rules nothing out.
  return type != "null" || value.isNull();
}

std::vector<std::string> typesOf(const Json& schema) {
  if (schema["type"].isString()) return {schema["type"].text()};
  std::vector<std::string> types;
  for (const Json& type : schema["type"].items()) types.push_back(type.text());
  return types;
}

/// OpenAPI's spelling, which servers that wrap a web API pass on.
bool isAllowedNull(const Json& schema, const Json& value) {
  return value.isNull() && schema["nullable"].boolean();
}

bool fitsType(const Json& schema, const Json& value) {
  if (isAllowedNull(schema, value)) return true;
  const std::vector<std::string> types = typesOf(schema);
  return types.empty() || std::any_of(types.begin(), types.end(), [&](const std::string& type) {
           return hasType(value, type);
         });
}

std::string placeOfMember(const std::string& place, const std::string& key) {
  return place.empty() ? key : place + "." + key;
}

class SchemaChecker {
 public:
  explicit SchemaChecker(const Json& root) : root_(root) {}

  std::vector<SchemaIssue> issues;

  void check(const Json& given, const Json& value, const std::string& place) {
    if (++steps_ > maxSchemaSteps || depth_ == maxSchemaDepth) {
      if (issues.empty()) complain(place, "is too large or too deep to check against its schema");
      return;
    }
    const Json& schema = resolve(given);
    if (isAllowedNull(schema, value)) return;
    if (!fitsType(schema, value)) {
      complainOfType(typesOf(schema), value, place);
      return;
    }
    ++depth_;
    checkChoices(schema, value, place);
    checkAlternatives(schema[schema.contains("anyOf") ? "anyOf" : "oneOf"], value, place);
    checkBounds(schema, value, place);
    if (value.isObject()) checkMembers(schema, value, place);
    for (size_t index = 0; index < value.items().size(); ++index) {
      const Json& first = schema["prefixItems"];
      check(index < first.items().size() ? first.item(index) : schema["items"], value.item(index),
            fmt::format("{}[{}]", place, index));
    }
    --depth_;
  }

 private:
  const Json& resolve(const Json& schema) const {
    const std::string_view reference = schema["$ref"].text();
    const Json* target = &schema;
    if (reference.starts_with("#/")) {
      target = &root_;
      for (const std::string_view key : split(reference.substr(2), '/')) target = &(*target)[key];
    }
    return *target;
  }

  void complain(const std::string& place, std::string_view complaint, bool unknown = false) {
    const std::string subject = place.empty() ? "The value" : "`" + firstLine(place, 200) + "`";
    issues.push_back({place, fmt::format("{} {}.", subject, complaint), unknown});
  }

  void complainOfType(std::vector<std::string> types, const Json& value, const std::string& place) {
    for (std::string& type : types) {
      if (type != "null") type.insert(0, type.find_first_of("aeiou") == 0 ? "an " : "a ");
    }
    complain(place, fmt::format("must be {}, but it is {}", join(types, " or "), value.typeName()));
  }

  void checkChoices(const Json& schema, const Json& value, const std::string& place) {
    const Json* only = schema.find("const");
    const Json::Array choices = only != nullptr ? Json::Array(1, *only) : schema["enum"].items();
    if (choices.empty() || std::find(choices.begin(), choices.end(), value) != choices.end())
      return;
    std::vector<std::string> names;
    names.reserve(choices.size());
    for (const Json& choice : choices) names.push_back(choice.dump());
    complain(place, fmt::format("must be one of {}, but it is {}", join(names, ", "),
                                firstLine(value.dump(), 80)));
  }

  /// Reports the faults of the first alternative of the value's type, as the likeliest meant.
  void checkAlternatives(const Json& alternatives, const Json& value, const std::string& place) {
    if (alternatives.items().empty()) return;
    std::vector<SchemaIssue> earlier = std::exchange(issues, {});
    std::vector<SchemaIssue> likeliest;
    std::vector<std::string> types;
    bool matched = false;
    for (const Json& alternative : alternatives.items()) {
      for (const std::string& type : typesOf(resolve(alternative))) types.push_back(type);
      if (!fitsType(resolve(alternative), value)) continue;
      check(alternative, value, place);
      matched = issues.empty();
      if (matched) break;
      if (likeliest.empty()) likeliest = issues;
      issues.clear();
    }
    issues = std::move(earlier);
    if (matched) return;
    if (likeliest.empty()) complainOfType(types, value, place);
    issues.insert(issues.end(), likeliest.begin(), likeliest.end());
  }

  void checkBounds(const Json& schema, const Json& value, const std::string& place) {
    const auto require = [&](std::string_view keyword, auto holds, std::string_view phrase) {
      const Json& bound = schema[keyword];
      if (!bound.isNumber() || holds(bound.number())) return;
      complain(place, fmt::format(fmt::runtime(phrase), bound.dump()));
    };
    if (value.isNumber()) {
      const double number = value.number();
      require("minimum", [&](double bound) { return number >= bound; }, "must be at least {}");
      require("maximum", [&](double bound) { return number <= bound; }, "must be at most {}");
      require("exclusiveMinimum", [&](double bound) { return number > bound; }, "must be above {}");
    } else if (value.isArray()) {
      const auto count = static_cast<double>(value.items().size());
      require(
          "minItems", [&](double bound) { return count >= bound; }, "needs at least {} item(s)");
      require("maxItems", [&](double bound) { return count <= bound; }, "takes at most {} item(s)");
    } else if (value.isString()) {
      const auto size = static_cast<double>(value.text().size());
      require(
          "minLength", [&](double bound) { return size >= bound; },
          "needs at least {} character(s)");
    }
  }

  void checkMembers(const Json& schema, const Json& value, const std::string& place) {
    for (const Json& key : schema["required"].items()) {
      if (!value.contains(key.text())) complain(placeOfMember(place, key.text()), "is required");
    }
    const Json& others = schema["additionalProperties"];
    for (const auto& [key, member] : value.members()) {
      const Json* described = schema["properties"].find(key);
      // An untrusted pattern could take any time to match, so the member is taken to fit one.
      if (described == nullptr && schema.contains("patternProperties")) continue;
      if (described != nullptr || others.isObject()) {
        check(described != nullptr ? *described : others, member, placeOfMember(place, key));
      } else if (!others.boolean(true)) {
        complainOfUnknown(schema["properties"], key, place);
      }
    }
  }

  void complainOfUnknown(const Json& properties, const std::string& key, const std::string& place) {
    std::vector<std::string> known;
    for (const Json::Member& property : properties.members()) known.push_back(property.key);
    const std::optional<std::string> nearest = nearestWord(key, known);
    complain(placeOfMember(place, key),
             nearest ? fmt::format("is unknown; the nearest known key is `{}`", *nearest)
                     : fmt::format("is unknown; the known keys are: {}", join(known, ", ")),
             true);
  }

  const Json& root_;
  size_t steps_ = 0;
  size_t depth_ = 0;
};

}  // namespace

std::vector<SchemaIssue> checkSchema(const Json& schema, const Json& value) {
  SchemaChecker checker(schema);
  checker.check(schema, value, {});
  return std::move(checker.issues);
}

}  // namespace lockstep::protocol
