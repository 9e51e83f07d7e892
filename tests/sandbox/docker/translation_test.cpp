#include "sandbox/docker/translation.hpp"

#include <doctest/doctest.h>

namespace lockstep::sandbox::docker {
namespace {

void checkTranslation(std::string_view text, std::string_view expected) {
  CAPTURE(text);
  const Translation outward("/workdir", "/home/ada/app");
  CHECK(outward.apply(text) == expected);
  CHECK(outward.reversed().apply(expected) == text);
  for (size_t size = 1; size <= text.size(); ++size) {
    Translation stream = outward;
    std::string joined;
    for (size_t at = 0; at < text.size(); at += size) joined += stream.feed(text.substr(at, size));
    CHECK(joined + stream.finish() == expected);
  }
}

TEST_CASE("a path below the folder is respelled, however the text is cut") {
  checkTranslation("/workdir", "/home/ada/app");
  checkTranslation("/workdir/a.c:3: in /workdir.", "/home/ada/app/a.c:3: in /home/ada/app.");
  checkTranslation("cc -I/workdir/x '/workdir'", "cc -I/home/ada/app/x '/home/ada/app'");
  checkTranslation("at file:///workdir/a.js", "at file:///home/ada/app/a.js");
  checkTranslation("\x1b[1;31m/workdir/a", "\x1b[1;31m/home/ada/app/a");
  checkTranslation("/workdir/workdir:/workdir", "/home/ada/app/workdir:/home/ada/app");
}

TEST_CASE("other paths that contain the folder's name are left alone") {
  for (const char* text : {"/workdir2", "/workdir.old", "/workdir-b", "/a/workdir", "./workdir",
                           "~/workdir", "${X}/workdir", "http://workdir/", "/work", "/"}) {
    checkTranslation(text, text);
  }
}

TEST_CASE("only what may be the start of the folder's name is held back") {
  Translation stream("/workdir", "/app");
  CHECK(stream.feed("see /etc and /wor") == "see /etc and ");
  CHECK(stream.feed("ld") == "/world");
  CHECK(Translation().feed("/") == "/");
}

}  // namespace
}  // namespace lockstep::sandbox::docker
