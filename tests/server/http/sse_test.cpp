#include "server/http/sse.hpp"

#include <doctest/doctest.h>

#include <string>
#include <vector>

#include "tests/support/scratch.hpp"

namespace lockstep::http {
namespace {

std::string eventsIn(const std::vector<std::string_view>& pieces) {
  std::string seen;
  const SseParser::Handler note = [&](const SseEvent& event) {
    seen.append(event.type).append("<").append(event.data).append(">");
  };
  SseParser parser;
  for (const std::string_view piece : pieces) parser.feed(piece, note);
  parser.finish(note);
  return seen;
}

/// Whole, and in three pieces cut at every two places.
void checkEvents(std::string_view stream, const std::string& expected) {
  CAPTURE(stream);
  for (size_t first = 0; first <= stream.size(); ++first) {
    for (size_t second = first; second <= stream.size(); ++second) {
      REQUIRE(eventsIn({stream.substr(0, first), stream.substr(first, second - first),
                        stream.substr(second)}) == expected);
    }
  }
}

TEST_CASE("sse: events are the same wherever the bytes are split") {
  checkEvents("data: a\n\ndata:b\n\n", "<a><b>");
  checkEvents("event: x\r\ndata: a\r\ndata:  b\r\n\r\ndata: c\r\n\r\n", "x<a\n b><c>");
  checkEvents("data: a\r\rdata: b\n\r\n", "<a><b>");
  checkEvents(
      "\xEF\xBB\xBF"
      "data: \xE2\x82\xAC\n\n",
      "<\xE2\x82\xAC>");
  checkEvents(": comment\n\nretry: 5\nevent: lost\n\ndata\n\ndata: a: b\n\n", "<><a: b>");
  checkEvents("data: last", "<last>");
  checkEvents("<html>\n\n</html>", "");
}

TEST_CASE("sse: the last id and retry time outlast their event") {
  SseParser parser;
  parser.feed("id: 7\nretry: 250\ndata: a\n\nretry: 1x\ndata: b\n\n", [](const SseEvent&) {});
  CHECK(parser.lastEventId() == "7");
  CHECK(parser.retry() == std::chrono::milliseconds(250));
}

TEST_CASE("sse: an endless event is refused") {
  for (const std::string& piece :
       {std::string(1 << 20, 'x'), "data: " + std::string(1 << 20, 'x') + "\n"}) {
    SseParser parser;
    const auto overfill = [&] {
      for (int count = 0; count < 33; ++count) parser.feed(piece, [](const SseEvent&) {});
    };
    CHECK(testing::failureOf(overfill).starts_with(
        "too_large: An event in the stream is over 32 MiB"));
  }
}

}  // namespace
}  // namespace lockstep::http
