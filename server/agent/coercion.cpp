#include "server/agent/coercion.hpp"

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/text.hpp"

namespace lockstep::agent {
namespace {

/// The arguments must still be shallow enough to log.
constexpr size_t deepestCoerced = 24;

bool nestsWithin(const Json& value, size_t levels) {
  return levels > 0 &&
         std::ranges::all_of(value.items(),
                             [&](const Json& item) { return nestsWithin(item, levels - 1); }) &&
         std::ranges::all_of(value.members(), [&](const Json::Member& member) {
           return nestsWithin(member.value, levels - 1);
         });
}

/// What a schema lets a value be, with its references and alternatives followed.
class Shape {
 public:
  Shape(const Json& root, const std::vector<const Json*>& schemas) : root_(&root) {
    for (const Json* schema : schemas) add(*schema);
  }

  bool allows(const std::string& type) const { return types_.contains(type); }

  bool fits(const Json& value) const {
    if (types_.empty() || open_) return true;
    if (value.isNumber()) return allows("number") || (value.isInteger() && allows("integer"));
    if (value.isString()) return allows("string");
    if (value.isBool()) return allows("boolean");
    if (value.isArray()) return allows("array");
    return allows(value.isObject() ? "object" : "null");
  }

  Shape item() const {
    std::vector<const Json*> schemas;
    for (const Json* form : forms_) {
      if (const Json* items = form->find("items")) schemas.push_back(items);
    }
    return {*root_, schemas};
  }

  Shape member(std::string_view key) const {
    std::vector<const Json*> schemas;
    for (const Json* form : forms_) {
      if (const Json* property = (*form)["properties"].find(key)) {
        schemas.push_back(property);
      } else if ((*form)["additionalProperties"].isObject() &&
                 !form->contains("patternProperties")) {
        schemas.push_back(&(*form)["additionalProperties"]);
      }
    }
    return {*root_, schemas};
  }

  /// Empty where alternatives may differ about it.
  Json::Array required() const {
    const auto describes = [](const Json* form) { return form->contains("properties"); };
    if (std::ranges::count_if(forms_, describes) != 1) return {};
    return (**std::ranges::find_if(forms_, describes))["required"].items();
  }

 private:
  void add(const Json& schema) {
    constexpr size_t mostForms = 64;
    if (forms_.size() == mostForms) {
      open_ = true;
      return;
    }
    forms_.push_back(&schema);
    const size_t before = forms_.size();
    if (const std::string_view reference = schema["$ref"].text(); reference.starts_with("#/")) {
      const Json* target = root_;
      for (const std::string_view key : split(reference.substr(2), '/')) target = &(*target)[key];
      add(*target);
    }
    for (const char* keyword : {"anyOf", "oneOf", "allOf"}) {
      for (const Json& part : schema[keyword].items()) add(part);
    }
    const Json& type = schema["type"];
    if (type.isString()) types_.insert(type.text());
    for (const Json& one : type.items()) types_.insert(one.text());
    if (type.isNull() && forms_.size() == before) open_ = true;
  }

  const Json* root_;
  std::vector<const Json*> forms_;
  std::set<std::string> types_;
  /// Some alternative names no type.
  bool open_ = false;
};

std::optional<Json> meantValue(const Shape& shape, const Json& value) {
  const std::string_view text = trim(value.text());
  if (value.isString()) {
    const bool python = text == "True" || text == "False";
    std::optional<Json> parsed = Json::tryParse(python ? asciiLower(text) : text);
    if (parsed && !nestsWithin(*parsed, deepestCoerced)) return std::nullopt;
    if (parsed && shape.fits(*parsed)) return parsed;
    if (parsed && parsed->isObject()) return meantValue(shape, *parsed);
    // Broken JSON, or a word for nothing, is not meant as a list's one item.
    if (text.empty() || text.starts_with('[') || text.starts_with('{') || python ||
        (parsed && !parsed->isNumber())) {
      return std::nullopt;
    }
  }
  // Not a fraction, whose spelling is lost: 1.10 would become "1.1".
  if (value.isInteger() && shape.allows("string")) {
    if (const std::string digits = value.dump(); digits.find_first_of(".eE") == std::string::npos)
      return Json(digits);
  }
  if (shape.allows("array") && !value.isNull() && shape.item().fits(value))
    return Json(Json::Array(1, value));
  return std::nullopt;
}

void coerce(const Shape& shape, Json& value, size_t depth) {
  if (depth == deepestCoerced) return;
  if (!shape.fits(value)) {
    if (std::optional<Json> meant = meantValue(shape, value)) value = std::move(*meant);
  }
  if (value.isArray()) {
    const Shape item = shape.item();
    for (Json& one : value.editItems()) coerce(item, one, depth + 1);
  } else if (value.isObject()) {
    for (auto& [key, member] : value.editMembers()) coerce(shape.member(key), member, depth + 1);
    // Models are shown single types, and told that such a member is optional.
    for (const Json& key : shape.required()) {
      if (!value.contains(key.text()) && shape.member(key.text()).allows("null"))
        value.set(key.text(), nullptr);
    }
  }
}

}  // namespace

void coerceArguments(const Json& schema, Json& arguments) {
  if (arguments.isObject()) coerce(Shape(schema, {&schema}), arguments, 0);
}

}  // namespace lockstep::agent
