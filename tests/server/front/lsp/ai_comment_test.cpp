#include "server/front/lsp/ai_comment.hpp"

#include <doctest/doctest.h>

namespace lockstep::lsp {
namespace {

TEST_CASE("a request is found in the comments of the usual languages, and not in code") {
  for (const std::string line :
       {"// ai: do it", "x = 1  #AI:do it\r", "\t-- ai: do it", ";; ai: do it", "/* ai: do it */",
        "<!-- ai: do it -->", " * ai: do it", "% ai: do it"}) {
    CAPTURE(line);
    CHECK(requestInComment(line).value_or("none") == "do it");
  }
  for (const std::string line : {"ai: true", "// openai: a provider", "f(\"ai: x\")", "// ai:"}) {
    CAPTURE(line);
    CHECK_FALSE(requestInComment(line).has_value());
  }
}

}  // namespace
}  // namespace lockstep::lsp
