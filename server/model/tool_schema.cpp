#include "server/model/tool_schema.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "base/text.hpp"

namespace lockstep::model {
namespace {

// References can loop, or multiply a small schema without end.
constexpr size_t mostSchemaNodes = 5000;
constexpr size_t deepestSchema = 20;
constexpr size_t mostSchemaBytes = size_t{256} << 10;

bool holds(const Json& list, const Json& item) {
  return std::ranges::find(list.items(), item) != list.items().end();
}

void addWords(Json& schema, std::string_view words) {
  std::string& text = schema.edit("description").editText();
  text.append(text.empty() ? "" : " ").append(words);
}

std::string typeOfValue(const Json& value) {
  if (value.isString()) return "string";
  if (value.isNumber()) return value.isInteger() ? "integer" : "number";
  if (value.isBool()) return "boolean";
  if (value.isArray()) return "array";
  return value.isObject() ? "object" : "null";
}

/// Those that it names, or else the one that its other keywords imply.
std::vector<std::string> declaredTypes(const Json& schema) {
  constexpr std::array known = {"string", "integer", "number", "boolean", "array", "object"};
  std::vector<std::string> types;
  const Json& named = schema["type"];
  for (const Json& type : named.isArray() ? named.items() : Json::Array(1, named)) {
    if (std::ranges::count(known, type.text()) > 0 && std::ranges::count(types, type.text()) == 0)
      types.push_back(type.text());
  }
  if (!types.empty()) return types;
  if (schema.contains("properties")) return {"object"};
  if (schema.contains("items")) return {"array"};
  for (const Json& choice : schema["enum"].items()) {
    const std::string type = typeOfValue(choice);
    if (type != "null" && std::ranges::count(types, type) == 0) types.push_back(type);
  }
  return types;
}

const Json::Array& alternativesOf(const Json& schema) {
  return schema[schema.contains("anyOf") ? "anyOf" : "oneOf"].items();
}

bool allowsNull(const Json& schema) {
  return holds(schema["type"], "null") ||
         std::ranges::any_of(alternativesOf(schema),
                             [](const Json& one) { return one["type"] == "null"; });
}

/// Adds what `part` says to `whole`, whose own word wins where they differ.
void mergeSchema(Json& whole, const Json& part) {
  for (const auto& [key, value] : part.members()) {
    if (key == "properties") {
      for (const auto& [name, property] : value.members()) {
        if (!whole[key].contains(name)) whole.edit(key).set(name, property);
      }
    } else if (key == "required") {
      for (const Json& name : value.items()) whole.edit(key).push(name);
    } else if (!whole.contains(key)) {
      whole.set(key, value);
    }
  }
}

/// Alternatives that are each a fixed value of one type become a single list of choices.
void addForm(Json::Array& forms, const Json& form) {
  const auto onlyChoices = [](const Json& one) {
    return one.contains("enum") && !one.contains("description");
  };
  for (Json& earlier : forms) {
    if (earlier == form) return;
    if (!onlyChoices(earlier) || !onlyChoices(form) || earlier["type"] != form["type"]) continue;
    for (const Json& choice : form["enum"].items()) {
      if (!holds(earlier["enum"], choice)) earlier.edit("enum").push(choice);
    }
    return;
  }
  forms.push_back(form);
}

bool isClaudePropertyName(std::string_view name) {
  return !name.empty() && name.size() <= 64 &&
         name.find_first_not_of(
             "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-") ==
             std::string_view::npos;
}

class SchemaAdapter {
 public:
  /// Gateways pass a schema on to the model's maker, so the model's name counts too.
  SchemaAdapter(const Json& root, const Target& target)
      : root_(root),
        gemini_(target.provider.dialect == Dialect::gemini ||
                target.model.find("gemini") != std::string::npos),
        claude_(target.provider.api == Api::anthropic ||
                target.model.find("claude") != std::string::npos) {}

  /// No API takes alternatives at the root, so it gets the properties of them all.
  Json adaptRoot() {
    Json whole = flatten(root_, 0);
    std::vector<std::string> forms;
    std::optional<Json> requiredByAll;
    for (const Json& alternative : Json::Array(alternativesOf(whole))) {
      references_.clear();
      const Json form = flatten(alternative, 1);
      for (const auto& [name, property] : form["properties"].members()) {
        Json& merged = whole.edit("properties").edit(name);
        if (merged.isNull()) {
          merged = property;
        } else if (merged != property && !holds(merged["anyOf"], property)) {
          if (merged.members().size() != 1 || !merged.contains("anyOf"))
            merged = Json{{"anyOf", Json::Array(1, merged)}};
          merged.edit("anyOf").push(property);
        }
      }
      if (!requiredByAll) requiredByAll = form["required"];
      std::erase_if(requiredByAll->editItems(),
                    [&](const Json& name) { return !holds(form["required"], name); });
      if (form["required"].isArray()) forms.push_back(form["required"].dump());
    }
    mergeSchema(whole, {{"required", requiredByAll}});
    if (forms.size() > 1) addWords(whole, "Give one of these sets: " + join(forms, " or ") + ".");
    references_.clear();
    Json adapted = ofType(whole, "object", 0);
    if (whole["description"].isString()) addWords(adapted, whole["description"].text());
    return adapted;
  }

 private:
  /// With its reference followed and its `allOf` merged in. A reference to a schema that is being
  /// adapted stands for any object.
  Json flatten(const Json& schema, size_t depth) {
    if (++nodes_ > mostSchemaNodes || depth > deepestSchema || bytes_ > mostSchemaBytes)
      return Json::object();
    Json flat = Json::object();
    for (const auto& [key, value] : schema.members()) {
      if (key == "const") {
        flat.set("enum", Json::Array(1, value));
      } else if (key != "$ref" && key != "allOf" && key != "$defs" && key != "definitions") {
        flat.set(key, value);
      }
    }
    if (const std::string& reference = schema["$ref"].text(); reference.starts_with('#')) {
      if (reference == "#" || std::ranges::count(references_, reference) > 0) {
        mergeSchema(flat, {{"type", "object"}});
      } else {
        references_.push_back(reference);
        const Json& referred = follow(reference);
        bytes_ += referred.dump().size();
        mergeSchema(flat, flatten(referred, depth + 1));
      }
    }
    for (const Json& part : schema["allOf"].items()) mergeSchema(flat, flatten(part, depth + 1));
    return flat;
  }

  const Json& follow(std::string_view reference) const {
    const Json* place = &root_;
    for (const std::string_view key : split(reference, '/')) {
      if (key == "#") continue;
      place = place->isArray() ? &place->item(std::strtoul(std::string(key).c_str(), nullptr, 10))
                               : &(*place)[key];
    }
    return *place;
  }

  Json adapt(const Json& schema, size_t depth) {
    const size_t followed = references_.size();
    const Json flat = flatten(schema, depth);
    Json::Array forms = formsOf(flat, depth);
    references_.resize(followed);

    Json adapted = forms.empty() ? Json::object() : forms.front();
    if (flat["description"].isString()) {
      const std::string more = adapted["description"].text();
      adapted.set("description", flat["description"]);
      if (!more.empty()) addWords(adapted, more);
    }
    if (gemini_) {
      // Each of its schemas has exactly one type.
      if (forms.empty()) adapted.set("type", "string");
      for (size_t index = 1; index < forms.size(); ++index)
        addWords(adapted, fmt::format("Or: {}.", firstLine(forms[index].dump(), 500)));
    } else if (forms.size() > 1) {
      adapted = Json{{"anyOf", std::move(forms)}};
      if (flat["description"].isString()) adapted.set("description", flat["description"]);
    }
    return adapted;
  }

  /// One schema for each kind of value that it takes, null apart.
  Json::Array formsOf(const Json& flat, size_t depth) {
    Json::Array forms;
    // Alternatives beside properties only say which of them go together.
    if (alternativesOf(flat).empty() || flat.contains("properties")) {
      for (const std::string& type : declaredTypes(flat))
        forms.push_back(ofType(flat, type, depth));
      return forms;
    }
    for (Json alternative : alternativesOf(flat)) {
      if (nodes_ > mostSchemaNodes) break;
      if (alternative["type"] == "null") continue;
      if (flat.contains("type")) mergeSchema(alternative, {{"type", flat["type"]}});
      const Json form = adapt(alternative, depth + 1);
      for (const Json& one : form.contains("anyOf") ? form["anyOf"].items() : Json::Array(1, form))
        addForm(forms, one);
    }
    return forms;
  }

  Json ofType(const Json& flat, const std::string& type, size_t depth) {
    Json adapted{{"type", type}};
    if (type == "object") {
      addProperties(adapted, flat, depth);
    } else if (type == "array") {
      const Json& items = flat[flat.contains("prefixItems") ? "prefixItems" : "items"];
      adapted.set("items", adapt(items.isArray() ? Json{{"anyOf", items}} : items, depth + 1));
    } else {
      addChoices(adapted, flat, type);
    }
    const bool numeric = type == "integer" || type == "number";
    for (const auto& [key, value] : flat.members()) {
      const bool bound = (numeric && (key == "minimum" || key == "maximum")) ||
                         (type == "array" && key == "minItems" && value.integer(-1) == 1);
      if (bound && value.isNumber()) {
        adapted.set(key, value);
      } else if (std::ranges::count(rulesInWords, key) > 0 && !value.isNull()) {
        addWords(adapted, fmt::format("({}: {})", key, firstLine(value.dump(), 200)));
      }
    }
    return adapted;
  }

  void addChoices(Json& adapted, const Json& flat, const std::string& type) const {
    Json::Array choices = flat["enum"].items();
    std::erase_if(choices, [&](const Json& choice) {
      return type == "number" ? !choice.isNumber() : typeOfValue(choice) != type;
    });
    if (choices.empty()) return;
    if (gemini_ && (type != "string" || std::ranges::count(choices, Json("")) > 0)) {
      addWords(adapted, fmt::format("One of {}.", Json(choices).dump()));
    } else {
      adapted.set("enum", std::move(choices));
    }
  }

  void addProperties(Json& adapted, const Json& flat, size_t depth) {
    Json properties = Json::object();
    Json required = Json::array();
    bool allNamed = true;
    for (const auto& [name, property] : flat["properties"].members()) {
      Json value = adapt(property, depth + 1);
      if (claude_ && !isClaudePropertyName(name)) {
        addWords(adapted, fmt::format("It also takes {}: {}.", Json(name).dump(),
                                      firstLine(value.dump(), 500)));
        allNamed = false;
        continue;
      }
      properties.editMembers().push_back({name, std::move(value)});
      // With a single type it cannot be null, so leaving it out stands for that.
      if (holds(flat["required"], name) && !allowsNull(property)) required.push(name);
    }
    adapted.set("properties", std::move(properties));
    if (!required.items().empty()) adapted.set("required", std::move(required));
    if (flat.contains("patternProperties")) {
      addWords(adapted, fmt::format("Its keys may match these patterns: {}.",
                                    firstLine(flat["patternProperties"].dump(), 500)));
    }
    if (gemini_) return;
    const Json& others = flat["additionalProperties"];
    if (!allNamed || flat.contains("patternProperties")) {
      adapted.set("additionalProperties", true);
    } else if (!others.isNull()) {
      adapted.set("additionalProperties",
                  others.isObject() ? adapt(others, depth + 1) : Json(others.boolean(true)));
    }
  }

  /// Some API refuses each of these, or some of its values.
  static constexpr std::array<std::string_view, 11> rulesInWords = {
      "format",   "pattern",    "default",          "minLength",        "maxLength",  "minItems",
      "maxItems", "multipleOf", "exclusiveMinimum", "exclusiveMaximum", "uniqueItems"};

  const Json& root_;
  bool gemini_;
  bool claude_;
  std::vector<std::string> references_;
  size_t nodes_ = 0;
  size_t bytes_ = 0;
};

}  // namespace

ToolDefinition adaptTool(const ToolDefinition& tool, const Target& target) {
  return {tool.name, trim(tool.description).empty() ? tool.name : tool.description,
          SchemaAdapter(tool.inputSchema, target).adaptRoot()};
}

ToolDefinition withSchemaInWords(const ToolDefinition& tool) {
  constexpr size_t longestQuote = size_t{16} << 10;
  return {tool.name,
          fmt::format("{}\n\nIts arguments follow this JSON Schema: {}", tool.description,
                      firstLine(tool.inputSchema.dump(), longestQuote)),
          {{"type", "object"}, {"properties", Json::object()}}};
}

}  // namespace lockstep::model
