#include "server/secrets/redactor.hpp"

#include <doctest/doctest.h>

#include <random>

namespace lockstep::secrets {
namespace {

TEST_CASE("redactor: no part of a key is left, even where keys overlap") {
  Redactor redactor;
  redactor.add("fake-key-one\n");
  redactor.add("fake-key-one-longer");
  redactor.add("one-and-two");
  CHECK(redactor.redacted("a fake-key-one b fake-key-one") == "a [redacted] b [redacted]");
  CHECK(redactor.redacted("fake-key-one-longer!") == "[redacted]!");
  CHECK(redactor.redacted("fake-key-one-and-two") == "[redacted]");
  CHECK(redactor.redacted("fake-key-on") == "fake-key-on");

  Json value = Json::parse(R"({"a":[1,"x fake-key-one"],"fake-key-one":null})");
  CHECK(redactor.redact(value));
  CHECK(value.dump() == R"({"a":[1,"x [redacted]"],"[redacted]":null})");
  CHECK_FALSE(redactor.redact(value));
}

TEST_CASE("redactor: stand-ins for a key are ordinary words") {
  Redactor redactor;
  for (const char* word : {"", "x", "ollama", "placeholder"}) redactor.add(word);
  CHECK(redactor.redacted("ollama x placeholder") == "ollama x placeholder");
}

TEST_CASE("redactor: a stream holds back only what could start a key") {
  Redactor redactor;
  redactor.add("fake-key-one");
  RedactingStream stream(redactor);
  CHECK(stream.feed("plain\n") == "plain\n");
  CHECK(stream.feed("a fake-") == "a ");
  CHECK(stream.feed("key-one") == "[redacted]");
  CHECK(stream.feed(" fak") == " ");
  CHECK(stream.finish() == "fak");
}

TEST_CASE("redactor: a stream gives what the whole text would, however it is split") {
  const std::vector<std::string> keys = {"abababab", "abbaabba", "abbaabbab", "bbbabbbaaa"};
  Redactor redactor;
  for (const std::string& key : keys) redactor.add(key);
  for (unsigned seed = 0; seed < 500; ++seed) {
    std::mt19937 random(seed);
    std::string text;
    while (text.size() < 60)
      text += keys[random() % keys.size()].substr(random() % 3, 1 + (random() % 14));
    RedactingStream stream(redactor);
    std::string streamed;
    for (size_t at = 0, size = 0; at < text.size(); at += size) {
      size = random() % 9;
      streamed += stream.feed(std::string_view(text).substr(at, size));
    }
    CAPTURE(text);
    REQUIRE(streamed + stream.finish() == redactor.redacted(text));
  }
}

}  // namespace
}  // namespace lockstep::secrets
