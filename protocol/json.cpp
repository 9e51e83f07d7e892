#include "protocol/json.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.hpp"

namespace lockstep {
namespace {

template <typename T, typename Variant>
const T& heldOrEmpty(const Variant& value) {
  static const T empty;
  const T* held = std::get_if<T>(&value);
  return held != nullptr ? *held : empty;
}

template <typename T, typename Variant>
T& heldOrMade(Variant& value) {
  T* held = std::get_if<T>(&value);
  return held != nullptr ? *held : value.template emplace<T>();
}

const Json& nullJson() {
  static const Json null;
  return null;
}

void appendEscape(std::string& out, unsigned char byte) {
  switch (byte) {
    case '"': out += "\\\""; break;
    case '\\': out += "\\\\"; break;
    case '\n': out += "\\n"; break;
    case '\r': out += "\\r"; break;
    case '\t': out += "\\t"; break;
    default:
      if (byte >= 0x80) {
        out += replacementCharacter;
      } else {
        out += byte < 0x10 ? "\\u000" : "\\u001";
        out += "0123456789abcdef"[byte % 16];
      }
  }
}

void dumpIndentedTo(std::string& out, const Json& value, size_t depth) {
  if (value.items().empty() && value.members().empty()) {
    value.dumpTo(out);
    return;
  }
  out += value.isArray() ? '[' : '{';
  const std::string newLine = "\n" + std::string(2 * (depth + 1), ' ');
  for (const Json& item : value.items()) {
    dumpIndentedTo(out += newLine, item, depth + 1);
    out += ',';
  }
  for (const auto& [key, member] : value.members()) {
    Json::quoteTo(out += newLine, key);
    dumpIndentedTo(out += ": ", member, depth + 1);
    out += ',';
  }
  out.back() = '\n';
  out.append(2 * depth, ' ') += value.isArray() ? ']' : '}';
}

}  // namespace

Json::Json() = default;
Json::Json(std::nullptr_t) {}
Json::Json(Truth value) : value_(static_cast<bool>(value)) {}
Json::Json(Whole value) : value_(static_cast<int64_t>(value)) {}
Json::Json(double value) : value_(value) {}
Json::Json(std::string value) : value_(std::move(value)) {}
Json::Json(std::string_view value) : value_(std::string(value)) {}
Json::Json(const char* value) : value_(std::string(value)) {}
Json::Json(Array items) : value_(std::in_place_type<Array>, std::move(items)) {}
Json::Json(const std::vector<std::string>& items)
    : value_(std::in_place_type<Array>, items.begin(), items.end()) {}

Json::Json(std::initializer_list<Literal> members) {
  Object& object = editMembers();
  object.reserve(members.size());
  for (const Literal& member : members) {
    object.push_back({std::string(member.key), std::move(member.value)});
  }
}

Json::Json(const Json& other) = default;
Json::Json(Json&& other) noexcept = default;
Json::~Json() = default;

// Both go through a temporary, since `other` may be a part of this value.
Json& Json::operator=(const Json& other) {
  if (this != &other) *this = Json(other);
  return *this;
}

Json& Json::operator=(Json&& other) noexcept {
  auto taken = std::move(other.value_);
  value_ = std::move(taken);
  return *this;
}

Json Json::array(Array items) { return items; }

Json Json::object() {
  Json value;
  value.editMembers();
  return value;
}

bool Json::isNull() const { return std::holds_alternative<std::monostate>(value_); }
bool Json::isBool() const { return std::holds_alternative<bool>(value_); }
bool Json::isString() const { return std::holds_alternative<std::string>(value_); }
bool Json::isArray() const { return std::holds_alternative<Array>(value_); }
bool Json::isObject() const { return std::holds_alternative<Object>(value_); }

bool Json::isNumber() const {
  return std::holds_alternative<int64_t>(value_) || std::holds_alternative<double>(value_);
}

bool Json::isInteger() const {
  constexpr double largestExact = 0x1p53;
  const double* real = std::get_if<double>(&value_);
  return real != nullptr ? std::abs(*real) <= largestExact && std::trunc(*real) == *real
                         : isNumber();
}

std::string_view Json::typeName() const {
  if (isBool()) return "a boolean";
  if (isNumber()) return "a number";
  if (isString()) return "a string";
  if (isArray()) return "an array";
  return isObject() ? "an object" : "null";
}

bool Json::boolean(bool fallback) const { return isBool() ? std::get<bool>(value_) : fallback; }

int64_t Json::integer(int64_t fallback) const {
  if (const auto* whole = std::get_if<int64_t>(&value_)) return *whole;
  return isInteger() ? static_cast<int64_t>(std::get<double>(value_)) : fallback;
}

double Json::number(double fallback) const {
  if (const auto* whole = std::get_if<int64_t>(&value_)) return static_cast<double>(*whole);
  return isNumber() ? std::get<double>(value_) : fallback;
}

const std::string& Json::text() const { return heldOrEmpty<std::string>(value_); }
const Json::Array& Json::items() const { return heldOrEmpty<Array>(value_); }
const Json::Object& Json::members() const { return heldOrEmpty<Object>(value_); }
std::string& Json::editText() { return heldOrMade<std::string>(value_); }
Json::Array& Json::editItems() { return heldOrMade<Array>(value_); }
Json::Object& Json::editMembers() { return heldOrMade<Object>(value_); }

const Json* Json::find(std::string_view key) const {
  for (const Member& member : members()) {
    if (member.key == key) return &member.value;
  }
  return nullptr;
}

const Json& Json::operator[](std::string_view key) const {
  const Json* member = find(key);
  return member != nullptr ? *member : nullJson();
}

const Json& Json::item(size_t index) const {
  return index < items().size() ? items()[index] : nullJson();
}

Json& Json::edit(std::string_view key) {
  Object& object = editMembers();
  for (Member& member : object) {
    if (member.key == key) return member.value;
  }
  object.push_back({std::string(key), nullptr});
  return object.back().value;
}

Json& Json::set(std::string_view key, Json value) {
  edit(key) = std::move(value);
  return *this;
}

void Json::erase(std::string_view key) {
  if (!isObject()) return;
  std::erase_if(editMembers(), [key](const Member& member) { return member.key == key; });
}

Json& Json::push(Json item) {
  editItems().push_back(std::move(item));
  return *this;
}

bool Json::operator==(const Json& other) const {
  if (isInteger() && other.isInteger()) return integer() == other.integer();
  if (value_.index() != other.value_.index()) return false;
  const auto hasSame = [&other](const Member& member) {
    const Json* twin = other.find(member.key);
    return twin != nullptr && *twin == member.value;
  };
  return boolean() == other.boolean() && number() == other.number() && text() == other.text() &&
         items() == other.items() && members().size() == other.members().size() &&
         std::all_of(members().begin(), members().end(), hasSame);
}

void Json::quoteTo(std::string& out, std::string_view text) {
  out += '"';
  size_t copied = 0;
  for (size_t at = 0; at < text.size();) {
    const auto byte = static_cast<unsigned char>(text[at]);
    size_t plain = byte >= 0x20 && byte != '"' && byte != '\\' ? 1 : 0;
    if (byte >= 0x80) plain = utf8CharacterLength(text.substr(at));
    if (plain > 0) {
      at += plain;
      continue;
    }
    out += text.substr(copied, at - copied);
    appendEscape(out, byte);
    copied = ++at;
  }
  out += text.substr(copied);
  out += '"';
}

void Json::dumpTo(std::string& out) const {
  if (isString()) {
    quoteTo(out, text());
  } else if (isObject()) {
    out += '{';
    for (const Member& member : members()) {
      if (&member != members().data()) out += ',';
      quoteTo(out, member.key);
      member.value.dumpTo(out += ':');
    }
    out += '}';
  } else if (isArray()) {
    out += '[';
    for (const Json& element : items()) {
      if (&element != items().data()) out += ',';
      element.dumpTo(out);
    }
    out += ']';
  } else if (isInteger()) {
    out += std::to_string(integer());
  } else if (isNumber() && std::isfinite(number())) {
    out += fmt::format("{}", number());
  } else if (isBool()) {
    out += boolean() ? "true" : "false";
  } else {
    out += "null";
  }
}

std::string Json::dump() const {
  std::string out;
  dumpTo(out);
  return out;
}

std::string Json::dumpIndented() const {
  std::string out;
  dumpIndentedTo(out, *this, 0);
  return out;
}

}  // namespace lockstep
