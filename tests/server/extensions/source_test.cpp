#include "server/extensions/packages/source.hpp"

#include <doctest/doctest.h>

namespace lockstep::extensions {
namespace {

/// What is shown, the ref, what the team policy judges, and the name.
std::string partsOfSource(std::string_view text) {
  const Source source = Source::parse(text);
  return source.shown() + " | " + source.ref + " | " + source.remote() + " | " + source.stem();
}

TEST_CASE("a source is split at the @ that follows its path") {
  CHECK(partsOfSource("git@host.example:team/kit.git") ==
        "git@host.example:team/kit.git |  | ssh://git@host.example | kit");
  CHECK(partsOfSource("git@host.example:kit@feature/x") ==
        "git@host.example:kit | feature/x | ssh://git@host.example | kit");
  CHECK(partsOfSource("https://me:fake@host.example/kit.git/@v1") ==
        "https://host.example/kit.git/ | v1 | https://me:fake@host.example/kit.git/ | kit");
  CHECK(partsOfSource("file:///srv/@team/kit/.git@v1") ==
        "file:///srv/@team/kit/.git | v1 |  | kit");
}

}  // namespace
}  // namespace lockstep::extensions
