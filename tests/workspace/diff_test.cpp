#include "workspace/text/diff.hpp"

#include <doctest/doctest.h>

#include "tests/workspace/random_text.hpp"
#include "workspace/text/merge.hpp"

namespace lockstep::workspace {
namespace {

std::string numberedLines(size_t count) {
  std::string text;
  for (size_t line = 1; line <= count; ++line) text += std::to_string(line) + "\n";
  return text;
}

std::string withText(std::string text, std::string_view from, std::string_view to) {
  return text.replace(text.find(from), from.size(), to);
}

std::string mergedOrOverlap(std::string_view base, std::string_view ours, std::string_view theirs) {
  return mergeThreeWay(base, ours, theirs).value_or("overlap");
}

TEST_CASE("a diff is in the unified form") {
  CHECK(diffFile("f", "a\nb\nc", "a\nB\nc").text ==
        "--- a/f\n+++ b/f\n@@ -1,3 +1,3 @@\n a\n-b\n+B\n c\n\\ No newline at end of file\n");
  CHECK(diffFile("f", std::nullopt, "a\n").text == "--- /dev/null\n+++ b/f\n@@ -0,0 +1 @@\n+a\n");
  CHECK(diffFile("f", "a\n", std::nullopt).text == "--- a/f\n+++ /dev/null\n@@ -1 +0,0 @@\n-a\n");
  CHECK(diffFile("f", "a\n", "a\n").text.empty());
  CHECK(diffFile("f", std::nullopt, "").hunks.size() == 1);
  CHECK(diffFile("f", std::string("\0a", 2), "b").text == "Binary files a/f and b/f differ\n");
  CHECK(diffFile("x\n+y", "", "a\n").text.starts_with("--- \"a/x\\n+y\"\n"));
}

TEST_CASE("a hunk's id holds while the rest of the file changes") {
  const std::string before = numberedLines(40);
  const std::string after = withText(before, "\n30\n", "\nthirty\n");
  const std::string id = diffFile("f", before, after).hunks.at(0).id;
  CHECK(diffFile("f", "top\n" + before, "top\n" + after).hunks.at(0).id == id);
  CHECK(diffFile("g", before, after).hunks.at(0).id != id);

  const std::vector<Hunk> twins = diffFile("f", before, "x\n" + before + "x\n").hunks;
  REQUIRE(twins.size() == 2);
  CHECK(twins[0].id != twins[1].id);
  CHECK(applyHunks(before, "x\n" + before + "x\n", std::span(twins).last(1)) == before + "x\n");
}

TEST_CASE("all of a diff's hunks make the new text") {
  testing::Dice dice(1);
  for (int round = 0; round < 500; ++round) {
    const std::vector<std::string_view> pieces = {"a\n", "b\n", "b\r\n", "\n", "c", "d\n"};
    const std::string before = dice.text(pieces, 40);
    const std::string after = dice.text(pieces, 40);
    REQUIRE(applyHunks(before, after, diffFile("f", before, after).hunks) == after);
  }
}

TEST_CASE("a diff that is too costly to be shortest is still right, and keeps unique lines") {
  testing::Dice dice(2);
  std::string before;
  std::string after;
  for (int block = 0; block < 20; ++block) {
    const std::string landmark = "landmark " + std::to_string(block) + "\n";
    before += dice.text({"a\n", "b\n", "c\n", "d\n", "e\n"}, 600) + landmark;
    after += dice.text({"a\n", "b\n", "c\n", "d\n", "e\n"}, 600) + landmark;
  }
  const FileDiff diff = diffFile("f", before, after);
  CHECK(applyHunks(before, after, diff.hunks) == after);
  CHECK(diff.text.find("-landmark") == std::string::npos);
}

TEST_CASE("a merge takes changes to different lines, even neighbours") {
  CHECK(mergedOrOverlap("a\nb\nc\n", "A\nb\nc\n", "a\nB\nc\n") == "A\nB\nc\n");
  CHECK(mergedOrOverlap("a\nb\n", "a\nB\n", "a\nnew\nb\n") == "a\nnew\nB\n");
  CHECK(mergedOrOverlap("a\nb\nc\n", "a\nc\n", "a\nb\nc\nd") == "a\nc\nd");
  CHECK(mergedOrOverlap("a\nb\nc\n", "A\nb\nc\n", "A\nb\nC\n") == "A\nb\nC\n");
  CHECK(mergedOrOverlap("a\nb\n", "A\nb\n", "a\r\nB\r\n") == "A\r\nB\r\n");
}

TEST_CASE("a merge refuses every overlap") {
  CHECK(mergedOrOverlap("a\nb\n", "A\nb\n", "aa\nb\n") == "overlap");
  CHECK(mergedOrOverlap("a\nb\n", "b\n", "aa\nb\n") == "overlap");
  CHECK(mergedOrOverlap("a\nb\n", "a\nx\nb\n", "a\ny\nb\n") == "overlap");
  CHECK(mergedOrOverlap("a\nb\nc\n", "c\n", "a\nx\nb\nc\n") == "overlap");
  CHECK(mergedOrOverlap("a\nb\n", "a\nb", "a\nb\nc\n") == "overlap");
  // Either of the two equal lines may be the one that was deleted.
  CHECK(mergedOrOverlap("x\nx\nz\n", "x\nz\n", "X\nx\nz\n") == "overlap");
  CHECK(mergedOrOverlap(std::string("\0\na\nb\n", 6), "A\n", "B\n") == "overlap");
}

TEST_CASE("a change is recognised beside typing, but typing is not taken for it") {
  CHECK(containsChange("a\nb\n", "A\nb\n", "A\r\nb!\r\nmore"));
  CHECK(!containsChange("a\nb\n", "A\nb\n", "xA\nb\n"));
  CHECK(!containsChange("a\nb\n", "b\n", "a!\nb\n"));
  CHECK(!containsChange("a\nb\nc\n", "A\nb\nC\n", "A\nb\nc\n"));
  CHECK(!containsChange("a", "a\n", "a!"));
}

TEST_CASE("a merge of edits to distinct lines has exactly both") {
  testing::Dice dice(3);
  for (int round = 0; round < 300; ++round) {
    std::string base;
    std::string ours;
    std::string theirs;
    std::string both;
    for (int index = 0; index < 24; ++index) {
      const std::string line = std::to_string(index) + "\n";
      const size_t editor = index % 2 == 0 ? dice.below(4) : 3;
      const std::string edited =
          dice.text({"new ", "new\n"}, 3) + (dice.below(2) == 0 ? "\n" : line);
      base += line;
      ours += editor == 0 ? edited : line;
      theirs += editor == 1 ? edited : line;
      both += editor < 2 ? edited : line;
    }
    REQUIRE(mergedOrOverlap(base, ours, theirs) == both);
    if (ours == base) continue;
    REQUIRE(containsChange(base, ours, both));
    REQUIRE(!containsChange(base, ours, theirs));
  }
}

}  // namespace
}  // namespace lockstep::workspace
