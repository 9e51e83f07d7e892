#include "protocol/json.hpp"

#include <doctest/doctest.h>

#include "protocol/json_reader.hpp"
#include "protocol/schema.hpp"
#include "tests/support/scratch.hpp"

namespace lockstep {
namespace {

using testing::failureOf;

std::string schemaIssues(std::string_view schema, std::string_view value) {
  std::string all;
  for (const auto& issue : protocol::checkSchema(Json::parse(schema), Json::parse(value))) {
    all += issue.message;
  }
  return all;
}

TEST_CASE("JSON keeps order and values through a round trip") {
  const std::string text =
      R"({"z":[1,-2.5,true,null],"a":{"":"é\n\u0001😀"},"big":9007199254740993})";
  CHECK(Json::parse(text).dump() == text);
  CHECK(Json::parse(Json::parse(text).dumpIndented()) == Json::parse(text));
}

TEST_CASE("invalid UTF-8 is written as replacement characters") {
  CHECK(Json("a\xFF\xED\xA0\x80z").dump() == "\"a����z\"");
}

TEST_CASE("a repeated key has its last value, once") {
  CHECK(Json::parse(R"({"a":1,"b":2,"a":3})").dump() == R"({"a":3,"b":2})");
}

TEST_CASE("nesting is limited, and nothing may follow a NUL") {
  CHECK(Json::tryParse(std::string(128, '[') + std::string(128, ']')).has_value());
  CHECK(failureOf([] { Json::parse(std::string(129, '[') + std::string(129, ']')); }) ==
        "invalid_arguments: values are nested more than 128 deep");
  CHECK_FALSE(Json::tryParse(std::string_view("{}\0x", 4)).has_value());
}

TEST_CASE("the relaxed dialect drops comments and trailing commas, but not from strings") {
  const std::string text = "\xEF\xBB\xBF{\"a\": [\",]\\\",}\", /* , */ ], // x\r\n}";
  CHECK(Json::parse(text, Json::Dialect::relaxed).dump() == R"({"a":[",]\",}"]})");
  CHECK_FALSE(Json::tryParse("[1,]").has_value());
}

TEST_CASE("a reader names the place of a wrong value") {
  const Json value = Json::parse(R"({"files":[{"path":3}]})");
  CHECK(failureOf([&] { JsonReader(value)["files"].items().at(0)["path"].text(); }) ==
        "invalid_arguments: `files[0].path` must be a string, but it is a number.");
}

TEST_CASE("a schema check names each fault and the nearest key") {
  const std::string schema = R"({"type":"object","required":["mode"],"additionalProperties":false,
    "properties":{"mode":{"enum":["ask"]},"net":{"anyOf":[{"type":"boolean"},
      {"type":"array","items":{"type":"integer","minimum":1}}]}}})";
  CHECK(schemaIssues(schema, R"({"mode":"ask","net":[1]})").empty());
  CHECK(schemaIssues(schema, R"({"mdoe":1})") ==
        "`mode` is required.`mdoe` is unknown; the nearest known key is `mode`.");
  CHECK(schemaIssues(schema, R"({"mode":"ask","net":[0]})") == "`net[0]` must be at least 1.");
  CHECK(schemaIssues(schema, R"({"mode":"ask","net":"on"})") ==
        "`net` must be a boolean or an array, but it is a string.");
}

TEST_CASE("a schema that refers to itself without end is refused") {
  CHECK(schemaIssues(R"({"$ref":"#/a","a":{"anyOf":[{"$ref":"#/a"}]}})", "1") ==
        "The value is too large or too deep to check against its schema.");
}

}  // namespace
}  // namespace lockstep
