#include "protocol/json_reader.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/failure.hpp"
#include "base/text.hpp"

namespace lockstep {

JsonReader JsonReader::operator[](std::string_view key) const {
  if (present()) require(value_->isObject(), "an object");
  return JsonReader((*value_)[key],
                    place_.empty() ? std::string(key) : place_ + "." + std::string(key));
}

const std::string& JsonReader::text() const {
  require(value_->isString(), "a string");
  return value_->text();
}

bool JsonReader::boolean() const {
  require(value_->isBool(), "true or false");
  return value_->boolean();
}

double JsonReader::number() const {
  require(value_->isNumber(), "a number");
  return value_->number();
}

int64_t JsonReader::integer(int64_t least, int64_t most) const {
  require(value_->isInteger(), "an integer");
  const int64_t value = value_->integer();
  if (value < least) reject(fmt::format("must be at least {}, but it is {}", least, value));
  if (value > most) reject(fmt::format("must be at most {}, but it is {}", most, value));
  return value;
}

std::vector<JsonReader> JsonReader::items() const {
  require(value_->isArray(), "an array");
  std::vector<JsonReader> readers;
  readers.reserve(value_->items().size());
  for (const Json& item : value_->items()) {
    readers.emplace_back(item, fmt::format("{}[{}]", place_, readers.size()));
  }
  return readers;
}

size_t JsonReader::oneOf(const std::vector<std::string>& choices) const {
  const auto found = std::find(choices.begin(), choices.end(), text());
  if (found == choices.end()) {
    reject(fmt::format(R"(must be one of "{}", but it is "{}")", join(choices, R"(", ")"),
                       firstLine(text(), 80)));
  }
  return static_cast<size_t>(found - choices.begin());
}

std::optional<std::string> JsonReader::optionalText() const {
  return present() ? std::optional(text()) : std::nullopt;
}

std::optional<int64_t> JsonReader::optionalInteger(int64_t least, int64_t most) const {
  return present() ? std::optional(integer(least, most)) : std::nullopt;
}

bool JsonReader::booleanOr(bool fallback) const { return present() ? boolean() : fallback; }

std::vector<JsonReader> JsonReader::optionalItems() const {
  return present() ? items() : std::vector<JsonReader>();
}

std::vector<std::string> JsonReader::optionalTexts() const {
  std::vector<std::string> texts;
  for (const JsonReader& item : optionalItems()) texts.push_back(item.text());
  return texts;
}

std::vector<std::pair<std::string, JsonReader>> JsonReader::optionalMembers() const {
  if (present()) require(value_->isObject(), "an object");
  std::vector<std::pair<std::string, JsonReader>> members;
  for (const auto& [key, value] : value_->members()) {
    members.emplace_back(key, JsonReader(value, place_.empty() ? key : place_ + "." + key));
  }
  return members;
}

void JsonReader::reject(std::string_view complaint) const {
  const std::string subject = place_.empty() ? "The value" : "`" + place_ + "`";
  throw Failure(Fault::invalidArguments, fmt::format("{} {}.", subject, complaint));
}

void JsonReader::require(bool satisfied, std::string_view expected) const {
  if (satisfied) return;
  reject(fmt::format("must be {}, but it is {}", expected,
                     present() ? value_->typeName() : "missing"));
}

}  // namespace lockstep
