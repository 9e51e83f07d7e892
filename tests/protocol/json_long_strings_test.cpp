#include "protocol/json_long_strings.hpp"

#include <doctest/doctest.h>

#include "base/failure.hpp"
#include "protocol/json.hpp"

namespace lockstep {
namespace {

std::string paddedString(const std::string& content, size_t padding) {
  return '"' + std::string(padding, 'x') + content + '"';
}

TEST_CASE("a long string is read, or refused, exactly as a short one is") {
  const std::vector<std::string> pieces = {"",
                                           "plain text~\x7f",
                                           "é€😀",
                                           R"(\n\"\t\\\r\/\b\f)",
                                           R"(\\)",
                                           R"(\u0000\u007F\u0080\u07ff)",
                                           R"(\u0800\uFFFF)",
                                           R"(\ud83d\ude00\uDBFF\uDFFF)",
                                           R"(\ud83d)",
                                           R"(\ude00)",
                                           R"(\u12)",
                                           R"(\u-123)",
                                           R"(\x)",
                                           "\\",
                                           "\"",
                                           "\n",
                                           "\x1f",
                                           std::string(1, '\0'),
                                           "\xff",
                                           "\xc3",
                                           "\xed\xa0\x80",
                                           "\xc0\x80"};
  for (const std::string& first : pieces) {
    for (const std::string& second : pieces) {
      const std::optional<Json> expected = Json::tryParse(paddedString(first + second, 0));
      // Each place in a machine word.
      for (size_t padding = LongStrings::minBytes; padding < LongStrings::minBytes + 8; ++padding) {
        const std::string text = paddedString(first + second, padding);
        CAPTURE(first + second);
        const std::optional<Json> read = Json::tryParse(text);
        REQUIRE(read.has_value() == expected.has_value());
        if (!read || !expected) continue;
        CHECK(LongStrings::takeFrom(text).has_value());
        CHECK(read->text() == std::string(padding, 'x') + expected->text());
      }
    }
  }
}

TEST_CASE("long strings go back to their places, as names and as values") {
  const std::string name(LongStrings::minBytes, 'n');
  const std::string text(LongStrings::minBytes, '"');
  const Json value{{"a\\", ""}, {name, Json::array({"", text, 1, "b", name})}, {"c", text}};
  CHECK(Json::parse(value.dump()) == value);
}

TEST_CASE("an error after a long string is reported at its true column") {
  CHECK_THROWS_WITH_AS(Json::parse("[" + paddedString("", 2000) + ",]"),
                       doctest::Contains("column 2005"), Failure);
}

}  // namespace
}  // namespace lockstep
