#include <doctest/doctest.h>

#include "base/text.hpp"
#include "tests/support/scratch.hpp"
#include "tests/workspace/random_text.hpp"
#include "workspace/patch/file_patch.hpp"
#include "workspace/text/lines.hpp"

namespace lockstep::workspace {
namespace {

std::string replaced(const std::string& bytes, const std::string& from, const std::string& to,
                     bool all = false) {
  return applyReplacements(bytes, {{from, to, all}}, "f");
}

std::string patched(std::string_view bytes, const std::string& chunks) {
  const std::vector<FilePatch> patch =
      parseEnvelope("*** Begin Patch\n*** Update File: f\n" + chunks + "*** End Patch\n");
  return applyChunks(bytes, std::get<std::vector<Chunk>>(patch.at(0).change), "f");
}

std::string patchFailure(std::string_view bytes, const std::string& chunks) {
  return testing::failureOf([&] { patched(bytes, chunks); });
}

TEST_CASE("bytes outside an edit never change") {
  testing::Dice dice(6);
  const std::vector<std::string_view> junk = {"a",    "\t", "é",  "😀",  "\xE9",
                                              "\xFF", "\r", "\n", "\r\n"};
  for (int round = 0; round < 600; ++round) {
    const std::string bom(round % 3 == 0 ? utf8Bom : "");
    const std::string lead = dice.text(junk, 12) + "<";
    const std::string trail = ">" + dice.text(junk, 12);
    const std::string head = (bom + dice.text(junk, 30)).append("\n").append(lead);
    const std::string tail = trail + (round % 2 == 0 ? "" : "\n" + dice.text(junk, 30));
    const std::string before = std::string(head).append("OLD").append(tail);
    const std::string expected = std::string(head).append("new").append(tail);
    // As a model quotes it: with LF alone, and U+FFFD for what is not UTF-8.
    const auto quote = [&](const char* word) {
      return toValidUtf8(withEndings(std::string(lead).append(word).append(trail), "\n"));
    };
    if ((lead + trail).find("\r\r\n") == std::string::npos && !trail.ends_with('\r')) {
      REQUIRE(replaced(before, quote("OLD"), quote("new")) == expected);
    }
    REQUIRE(replaced(before, "OLD", "new") == expected);
    if (before.find("\r\r\n") != std::string::npos) continue;
    REQUIRE(applyWhole(before, toValidUtf8(withEndings(withoutBom(expected), "\n"))) == expected);

    const Lines lines = splitLines(before);
    const std::string_view line = *std::find_if(lines.begin(), lines.end(), [](auto text) {
      return text.find("OLD") != std::string_view::npos;
    });
    const std::string old = toValidUtf8(withoutEnding(line));
    if (old.ends_with('\r')) continue;
    REQUIRE(patched(before, "@@\n-" + old + "\n+" + replaced(old, "OLD", "new") + "\n") ==
            expected);
  }
}

TEST_CASE("new lines take their neighbour's ending") {
  CHECK(replaced("a\r\nb\n", "a\n", "a\nx\n") == "a\r\nx\r\nb\n");
  CHECK(replaced("a\r\nb\n", "b", "b\nx") == "a\r\nb\nx\n");
  CHECK(replaced("a\r\nb", "b", "b\nx") == "a\r\nb\r\nx");
  CHECK(replaced("a\nb\n", "a\r\nb", "a\r\nx\r\nb") == "a\nx\nb\n");
  CHECK(replaced("a\r\nb\nc\r\n", "a\nb\nc\n", "A\nB\nC\n") == "A\r\nB\nC\r\n");
  CHECK(patched("a\r\nb", "@@\n+c\n") == "a\r\nb\r\nc");
  CHECK(applyWhole("a\r\n", "b\nc\n") == "b\r\nc\r\n");
  CHECK(applyWhole("a\n", "a\r\n") == "a\r\n");
}

TEST_CASE("a replacement must match once, unless it asks for all") {
  CHECK(replaced("x x\nx\n", "x", "yy", true) == "yy yy\nyy\n");
  CHECK(testing::failureOf([] { replaced("aaa", "aa", "b"); }).starts_with("ambiguous"));
  CHECK(testing::failureOf([] { replaced("a", "", "b"); }).starts_with("invalid_arguments"));
  CHECK(replaced("", "", "b\n") == "b\n");
  CHECK(replaced("caf\xE9 1\n", "café 1", "café 2") == "caf\xE9 2\n");
}

TEST_CASE("a loose match never rewrites its context") {
  CHECK(patched("  keep \t\nold\n", "@@\n keep\n-old\n+new\n") == "  keep \t\nnew\n");
  CHECK(patched("“a” — b\nold\n", "@@\n \"a\" - b\n-old\n+new\n") == "“a” — b\nnew\n");
  CHECK(patched("x \nx\n", "@@\n-x\n+y\n") == "x \ny\n");
}

TEST_CASE("anchors and the end marker choose among equal places") {
  const std::string file = "f()\n  end\ng()\n  end\n";
  CHECK(patchFailure(file, "@@\n-  end\n+  END\n").starts_with("ambiguous"));
  CHECK(patched(file, "@@ f()\n-  end\n+  END\n") == "f()\n  END\ng()\n  end\n");
  CHECK(patched(file, "@@\n-  end\n+  END\n*** End of File\n") == "f()\n  end\ng()\n  END\n");
  CHECK(patchFailure(file + file, "@@ f()\n-  end\n+  END\n").starts_with("ambiguous"));
  CHECK(patchFailure(file, "@@ h()\n-  end\n").starts_with("no_match"));
  CHECK(patchFailure(file, "@@\n-g()\n@@\n-f()\n").starts_with("no_match"));
}

TEST_CASE("the envelope's leniencies") {
  CHECK(patched("a\n\nb\n", "-a\n\n-b\n+c\n") == "\nc\n");
  CHECK(patched("a\nb\n", "@@\n-a\n+A\n\n@@\n-b\n+B\n\n") == "A\nB\n");
  const std::vector<FilePatch> wrapped = parseEnvelope(
      "<<'EOF'\r\n*** Begin Patch\r\n*** Add File: n\r\n+x\r\n*** End Patch\r\nEOF\r\n");
  CHECK(std::get<FilePatch::Whole>(wrapped.at(0).change).text == "x\n");
}

TEST_CASE("a broken envelope is refused with its line") {
  CHECK(patchFailure("a\n", "@@\n@@\n-a\n").starts_with("invalid_arguments: Line 4"));
  CHECK(patchFailure("a\n", "@@\n-a\nb\n").starts_with("invalid_arguments: Line 5"));
  for (const char* text : {"", "*** Begin Patch", "*** End Patch", "<<EOF\nEOF",
                           "*** Begin Patch\n*** Add File:\n*** End Patch",
                           "*** Begin Patch\n*** Add File: a\n+cut"}) {
    CHECK(testing::failureOf([&] { parseEnvelope(text); }).starts_with("invalid_arguments"));
  }
}

}  // namespace
}  // namespace lockstep::workspace
