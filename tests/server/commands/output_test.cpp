#include "server/commands/output.hpp"

#include <doctest/doctest.h>

#include "base/text.hpp"

namespace lockstep::commands {
namespace {

TEST_CASE("output keeps its start and end however it is split, and counts the rest") {
  std::string all = "x";
  for (int line = 0; all.size() < 200'000; ++line)
    all += std::to_string(line) + " \xE2\x82\xAC\xE2\x82\xAC\n";
  for (const size_t step : {size_t{7}, size_t{4096}, all.size()}) {
    OutputBuffer buffer;
    for (size_t at = 0; at < all.size(); at += step) buffer.add(all.substr(at, step));
    const OutputBuffer::Text kept = buffer.take(false);

    const std::string_view head = utf8Prefix(all, OutputBuffer::headBytes);
    const std::string_view tail = utf8Suffix(all, OutputBuffer::tailBytes);
    CHECK(kept.dropped == all.size() - head.size() - tail.size());
    CHECK(kept.text == std::string(head) + "\n[... " + std::to_string(kept.dropped) +
                           " bytes left out ...]\n" + std::string(tail));
    CHECK_FALSE(kept.repaired);
  }
}

TEST_CASE("half a character waits for its rest, but not for ever") {
  OutputBuffer buffer;
  buffer.add("a\xE2\x82");
  CHECK(buffer.take(true).text == "a");
  buffer.add("\xAC\xE2");
  const OutputBuffer::Text last = buffer.take(false);
  CHECK(last.text == "\xE2\x82\xAC\xEF\xBF\xBD");
  CHECK(last.repaired);
}

TEST_CASE("live output is whole characters, and a flood is thinned with a note") {
  const auto start = LiveOutput::Clock::now();
  LiveOutput live;
  CHECK(live.feed("a\xE2", start) == "a");
  CHECK(live.feed("\x82\xAC", start) == "\xE2\x82\xAC");
  CHECK(live.feed(std::string(size_t{5} << 20, 'x'), start).empty());
  CHECK(live.feed("y", start).empty());
  CHECK(live.feed("z", start + std::chrono::seconds(1)) ==
        "\n[... 5242881 bytes not shown ...]\nz");
  CHECK(live.finish().empty());
}

}  // namespace
}  // namespace lockstep::commands
