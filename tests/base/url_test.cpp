#include "base/url.hpp"

#include <doctest/doctest.h>

namespace lockstep {
namespace {

TEST_CASE("a URL's credentials are kept apart from its host") {
  const Url url = Url::parse("https://me:se@cret@example.test:8/a@b?c");
  CHECK(url.isHttp());
  CHECK(url.userInfo == "me:se@cret");
  CHECK(url.hostAndPort == "example.test:8");
  CHECK(url.rest == "/a@b?c");

  const Url bare = Url::parse("example.test:8");
  CHECK_FALSE(bare.scheme.has_value());
  CHECK_FALSE(bare.userInfo.has_value());
  CHECK(bare.hostAndPort == "example.test:8");
}

TEST_CASE("a fragment ends the authority, unless the password may be unescaped") {
  const char* text = "http://a.test:1#x@b.test/";
  CHECK(Url::parse(text).hostAndPort == "a.test:1");
  CHECK(Url::parse(text, Url::Syntax::rawPassword).hostAndPort == "b.test");
}

TEST_CASE("only this machine is loopback") {
  for (const char* url :
       {"http://localhost:1/v1", "http://127.0.0.2", "http://[::1]:8/", "HTTP://LocalHost"}) {
    CHECK(Url::parse(url).isLoopback());
  }
  for (const char* url :
       {"http://127.example.test", "http://localhost@example.test", "http://localhost.test"}) {
    CHECK_FALSE(Url::parse(url).isLoopback());
  }
}

}  // namespace
}  // namespace lockstep
