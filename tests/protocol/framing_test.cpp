#include "protocol/framing.hpp"

#include <doctest/doctest.h>

#include <string>

#include "base/text.hpp"

namespace lockstep::protocol {
namespace {

/// Bodies as they are and problems as "!", each followed by "|". Any chunk size gives the same.
std::string decoded(std::string_view input, Framing framing = Framing::headers) {
  std::string whole;
  for (const size_t chunk : {input.size(), size_t{1}, size_t{7}}) {
    FrameDecoder decoder(framing, 100);
    std::string seen;
    for (size_t at = 0; at < input.size(); at += chunk) {
      decoder.feed(input.substr(at, chunk));
      while (const std::optional<Frame> frame = decoder.next()) {
        seen += (frame->problem ? "!" : frame->body) + "|";
      }
    }
    if (chunk == input.size()) whole = seen;
    CHECK(seen == whole);
  }
  return whole;
}

TEST_CASE("headers may come in any case and order") {
  CHECK(decoded("content-length:2\r\nContent-Type: x\r\n\r\n{}"
                "Content-Type: x\r\nContent-Length: 1\r\n\r\n1") == "{}|1|");
}

TEST_CASE("a bad frame gives one problem, and the next frame is read") {
  const std::string good = "Content-Length: 2\r\n\r\n[]";
  CHECK(decoded(R"({"id":1})" + good) == "!|[]|");
  CHECK(decoded("Content-Type: x\r\n\r\n{}" + good) == "!|[]|");
  CHECK(decoded("Content-Length: two\r\n\r\n{}" + good) == "!|[]|");
  CHECK(decoded("Content-Length: -2\r\n\r\n{}" + good) == "!|[]|");
  CHECK(decoded("Content-Length 2\r\n\r\n{}" + good) == "!|[]|");
  CHECK(decoded("Content-Length: 99999999999999999999999\r\n\r\n{}" + good) == "!|[]|");
  CHECK(decoded(std::string(20'000, 'a') + good) == "!|[]|");
}

TEST_CASE("a header quoted in an oversized body is not taken for a frame") {
  CHECK(decoded("Content-Length: 101\r\n\r\n[\"Content-Length: 1\"\n,\n\n1]"
                "Content-Length: 2\r\n\r\n[]") == "!|[]|");
}

TEST_CASE("both ends of a dropped frame come with the next one") {
  FrameDecoder decoder(Framing::headers, 100);
  decoder.feed("Content-Length: 100009\r\n\r\nstart" + std::string(100'000, '.') + "end!");
  REQUIRE(decoder.next().value_or(Frame{}).problem);
  CHECK_FALSE(decoder.next());
  decoder.feed("Content-Length: 2\r\n\r\n[]");
  const Frame next = decoder.next().value_or(Frame{});
  CHECK(next.body == "[]");
  CHECK(trim(next.dropped).starts_with("start."));
  CHECK(next.dropped.ends_with(".end!"));
  CHECK(next.dropped.size() < 40'000);
}

TEST_CASE("lines skip blanks and drop one that is too long") {
  CHECK(decoded("{}\r\n\n" + std::string(101, 'x') + "\n[]\n", Framing::lines) == "{}|!|[]|");
}

}  // namespace
}  // namespace lockstep::protocol
