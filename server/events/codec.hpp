#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "protocol/json_reader.hpp"
#include "server/events/large_string.hpp"
#include "workspace/text/position.hpp"

/// Turns the events' structs into JSON and back. A struct names its fields once, for both ways:
///
///     void fields(auto& f) { f("path", path); f.unlessEmpty("reason", reason); }
///
/// One with a shape of its own has `toJson` and `fromJson` instead, and an enum has an overload of
/// `namesOf`. Decoding never throws, so that every log opens: a field that is missing or of another
/// type keeps its default.
namespace lockstep::events {

using Names = std::vector<std::string>;

template <typename Enum>
const std::string& nameOf(Enum value) {
  return namesOf(value).at(static_cast<size_t>(value));
}

/// For input, which is refused if it is not one of the names.
template <typename Enum>
Enum requireNamed(const JsonReader& input) {
  return static_cast<Enum>(input.oneOf(namesOf(Enum())));
}

template <typename T>
Json encode(T value);
template <typename T>
void decodeInto(T& value, const Json& json);

template <typename T>
T decode(const Json& json) {
  T value{};
  decodeInto(value, json);
  return value;
}

namespace detail {

template <typename T, template <typename...> typename Template>
inline constexpr bool isA = false;
template <template <typename...> typename Template, typename... Arguments>
inline constexpr bool isA<Template<Arguments...>, Template> = true;

template <typename T>
bool isEmpty(const T& value) {
  if constexpr (std::is_same_v<T, Json>) {
    return value.isNull();
  } else if constexpr (std::is_arithmetic_v<T>) {
    return value == T();
  } else {
    return value.empty();
  }
}

/// Moves each field into a JSON object.
struct FieldWriter {
  Json object = Json::object();

  /// An optional with no value is left out.
  template <typename T>
  void operator()(std::string_view name, T& value) {
    if constexpr (isA<T, std::optional>) {
      if (!value) return;
    }
    nullable(name, value);
  }
  /// An optional with no value is null.
  template <typename T>
  void nullable(std::string_view name, T& value) {
    object.set(name, encode(std::move(value)));
  }
  /// Left out if it is empty, null, false or 0.
  template <typename T>
  void unlessEmpty(std::string_view name, T& value) {
    if (!isEmpty(value)) nullable(name, value);
  }
  /// An object of any further members. It comes last.
  void rest(Json& members) {
    for (Json::Member& member : members.editMembers())
      object.set(member.key, std::move(member.value));
  }
};

struct FieldReader {
  const Json& object;
  std::vector<std::string_view> named;

  template <typename T>
  void operator()(std::string_view name, T& value) {
    named.push_back(name);
    if (const Json* member = object.find(name)) decodeInto(value, *member);
  }
  template <typename T>
  void nullable(std::string_view name, T& value) {
    (*this)(name, value);
  }
  template <typename T>
  void unlessEmpty(std::string_view name, T& value) {
    (*this)(name, value);
  }
  void rest(Json& members) const {
    for (const Json::Member& member : object.members()) {
      if (std::find(named.begin(), named.end(), member.key) != named.end()) continue;
      members.editMembers().push_back(member);
    }
  }
};

Json encodeRange(const workspace::Range& range);
workspace::Range decodeRange(const Json& json);
std::string decodeText(const Json& json);

}  // namespace detail

template <typename T>
Json encode(T value) {
  if constexpr (requires(detail::FieldWriter& writer) { value.fields(writer); }) {
    detail::FieldWriter writer;
    value.fields(writer);
    return std::move(writer.object);
  } else if constexpr (requires { value.toJson(); }) {
    return value.toJson();
  } else if constexpr (std::is_enum_v<T>) {
    return nameOf(value);
  } else if constexpr (std::is_same_v<T, workspace::Range>) {
    return detail::encodeRange(value);
  } else if constexpr (detail::isA<T, std::optional>) {
    return value ? encode(std::move(*value)) : Json();
  } else if constexpr (detail::isA<T, std::vector>) {
    Json items = Json::array();
    for (auto& item : value) items.push(encode(std::move(item)));
    return items;
  } else if constexpr (detail::isA<T, std::map>) {
    Json object = Json::object();
    for (auto& [key, item] : value) object.editMembers().push_back({key, encode(std::move(item))});
    return object;
  } else {
    return Json(std::move(value));
  }
}

template <typename T>
void decodeInto(T& value, const Json& json) {
  if constexpr (requires(detail::FieldReader& reader) { value.fields(reader); }) {
    detail::FieldReader reader{json};
    value.fields(reader);
  } else if constexpr (requires { T::fromJson(json); }) {
    value = T::fromJson(json);
  } else if constexpr (std::is_enum_v<T>) {
    const Names& names = namesOf(value);
    const auto found = std::find(names.begin(), names.end(), json.text());
    if (found != names.end()) value = static_cast<T>(found - names.begin());
  } else if constexpr (std::is_same_v<T, workspace::Range>) {
    value = detail::decodeRange(json);
  } else if constexpr (detail::isA<T, std::optional>) {
    if (!json.isNull()) decodeInto(value.emplace(), json);
  } else if constexpr (detail::isA<T, std::vector>) {
    value.clear();
    for (const Json& item : json.items()) decodeInto(value.emplace_back(), item);
  } else if constexpr (detail::isA<T, std::map>) {
    for (const Json::Member& member : json.members()) decodeInto(value[member.key], member.value);
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = detail::decodeText(json);
  } else if constexpr (std::is_same_v<T, bool>) {
    value = json.boolean(value);
  } else if constexpr (std::is_integral_v<T>) {
    value = static_cast<T>(json.integer(static_cast<int64_t>(value)));
  } else if constexpr (std::is_floating_point_v<T>) {
    value = json.number(value);
  } else {
    value = json;
  }
}

}  // namespace lockstep::events
