#include <doctest/doctest.h>

#include "base/http/request.hpp"
#include "tests/support/scratch.hpp"

namespace lockstep {
namespace {

const HttpHead chunkedPost{.chunked = true};

TEST_CASE("a request's head gives its headers by lower-case name, and its body's length") {
  const HttpHead head = HttpHead::parse("POST /a?b HTTP/1.1\r\nX-Name:  v \r\nContent-Length: 2");
  CHECK(head.method == "POST");
  CHECK(head.target == "/a?b");
  CHECK(head.header("x-name") == "v");
  CHECK(head.header("host").empty());

  std::string input = "{}GET";
  HttpBodyDecoder body(head);
  CHECK(body.take(input) == "{}");
  CHECK(body.complete());
  CHECK(input == "GET");
}

TEST_CASE("a chunked body ends after its trailers, and the next request is left unread") {
  HttpBodyDecoder body(chunkedPost);
  std::string input = "3;x=y\r\nabc\r\n2\r\nd";
  CHECK(body.take(input) == "abcd");
  input += "e\r\n0\r\nTrailer: v\r\n";
  CHECK(body.take(input) == "e");
  CHECK_FALSE(body.complete());
  input += "\r\nGET";
  CHECK(body.take(input).empty());
  CHECK(body.complete());
  CHECK(input == "GET");
}

TEST_CASE("chunks that another parser might read differently are refused") {
  for (std::string input :
       {std::string("x\r\n"), std::string("0x1\r\n"), std::string("-1\r\n"),
        std::string("1\r\nab\r\n"), std::string("1;a\nb\r\n"), std::string("10000000000000000\r\n"),
        std::string(HttpBodyDecoder::maxLineBytes, '0')}) {
    CAPTURE(input);
    HttpBodyDecoder body(chunkedPost);
    CHECK(testing::failureOf([&] { body.take(input); }).starts_with("invalid_arguments"));
  }
}

}  // namespace
}  // namespace lockstep
