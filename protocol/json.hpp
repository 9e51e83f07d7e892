#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace lockstep {

/// A JSON value whose objects keep their order. nlohmann/json parses it, in one source file: its
/// own value type would add seconds of compile time to every file that names it.
///
/// Reading never throws: a missing member is null, and a value of another type reads as empty. To
/// reject wrong input by name, read it through a `JsonReader`.
class Json {
 public:
  struct Member;
  struct Literal;
  using Array = std::vector<Json>;
  using Object = std::vector<Member>;

  enum class Dialect { strict, relaxed };
  static constexpr size_t maxDepth = 128;

  Json();
  Json(std::nullptr_t);
  template <std::same_as<bool> Bool>
  Json(Bool value) : Json(Truth{value}) {}
  template <std::integral Integer>
    requires(!std::same_as<Integer, bool>)
  Json(Integer value) : Json(Whole{static_cast<int64_t>(value)}) {}
  Json(double value);
  Json(std::string value);
  Json(std::string_view value);
  Json(const char* value);
  Json(Array items);
  Json(const std::vector<std::string>& items);
  /// Null when empty.
  template <typename T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}
  /// An object: `Json{{"ok", true}, {"error", {{"code", code}}}}`.
  Json(std::initializer_list<Literal> members);

  Json(const Json& other);
  Json(Json&& other) noexcept;
  Json& operator=(const Json& other);
  Json& operator=(Json&& other) noexcept;
  ~Json();

  static Json array(Array items = {});
  static Json object();

  /// Throws `invalidArguments`, with the line and column, if the text is not JSON or nests deeper
  /// than `maxDepth`. The relaxed dialect allows comments and trailing commas.
  static Json parse(std::string_view text, Dialect dialect = Dialect::strict);
  static std::optional<Json> tryParse(std::string_view text);

  /// Always valid UTF-8: a stray byte in a string is written as U+FFFD.
  std::string dump() const;
  void dumpTo(std::string& out) const;
  std::string dumpIndented() const;
  static void quoteTo(std::string& out, std::string_view text);

  bool isNull() const;
  bool isBool() const;
  /// Also true of a whole number written like 3.0.
  bool isInteger() const;
  bool isNumber() const;
  bool isString() const;
  bool isArray() const;
  bool isObject() const;
  /// For messages: "a string", "null".
  std::string_view typeName() const;

  bool boolean(bool fallback = false) const;
  int64_t integer(int64_t fallback = 0) const;
  double number(double fallback = 0) const;
  const std::string& text() const;
  const Array& items() const;
  const Object& members() const;
  const Json& operator[](std::string_view key) const;
  /// The array's item, or null past its end.
  const Json& item(size_t index) const;
  const Json* find(std::string_view key) const;
  bool contains(std::string_view key) const { return find(key) != nullptr; }

  /// For changing in place. Each first turns a value of another type into an empty one of its own.
  std::string& editText();
  Array& editItems();
  Object& editMembers();
  /// The member, added as null if missing.
  Json& edit(std::string_view key);
  Json& set(std::string_view key, Json value);
  /// Sets the member only if there is a value.
  template <typename T>
  Json& setIfPresent(std::string_view key, const std::optional<T>& value) {
    return value ? set(key, *value) : *this;
  }
  void erase(std::string_view key);
  Json& push(Json item);

  /// The order of an object's members does not matter.
  bool operator==(const Json& other) const;

 private:
  // The templates above cannot touch `value_` themselves while `Member` is incomplete.
  enum class Truth : bool { no, yes };
  enum class Whole : int64_t {};
  explicit Json(Truth value);
  explicit Json(Whole value);

  std::variant<std::monostate, bool, int64_t, double, std::string, Array, Object> value_;
};

struct Json::Member {
  std::string key;
  Json value;
};

struct Json::Literal {
  Literal(std::string_view name, Json content) : key(name), value(std::move(content)) {}

  std::string_view key;
  // The elements of an initializer list are const; this lets the value be moved out of one.
  mutable Json value;
};

}  // namespace lockstep
