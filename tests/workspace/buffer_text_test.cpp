#include <doctest/doctest.h>

#include <array>

#include "base/text.hpp"
#include "tests/support/scratch.hpp"
#include "tests/workspace/random_text.hpp"
#include "workspace/documents/text.hpp"
#include "workspace/documents/translation.hpp"

namespace lockstep::workspace {
namespace {

constexpr std::array allEncodings = {Encoding::utf8, Encoding::utf16, Encoding::utf32};

std::string typedText(testing::Dice& dice, size_t most) {
  return dice.text({"a", "bc", " ", "é", "€", "😀", "\n", "\r\n", "\r"}, most);
}

/// An editor of the plainest kind: one string, counted from its start every time.
struct ModelEditor {
  std::string text;
  Counting counting;

  size_t cursorNear(size_t offset) const {
    offset = utf8Prefix(text, offset).size();
    const bool inCrlf = offset > 0 && text.compare(offset - 1, 2, "\r\n") == 0;
    return inCrlf && counting.crEndsLine ? offset - 1 : offset;
  }

  Position positionOf(size_t offset) const {
    Position position;
    for (size_t at = 0; at < offset;) {
      const size_t length = utf8CharacterLength(std::string_view(text).substr(at));
      const std::array<size_t, 3> units = {length, length == 4 ? 2U : 1U, 1};
      position.character += units.at(static_cast<size_t>(counting.encoding));
      if (text[at] == '\n' || (counting.crEndsLine && text[at] == '\r' && text[at + 1] != '\n')) {
        position = {position.line + 1, 0};
      }
      at += length;
    }
    return position;
  }

  TextEdit type(testing::Dice& dice, size_t reach) {
    const size_t from = cursorNear(dice.below(text.size() + 1));
    const size_t to = cursorNear(from + dice.below(reach));
    TextEdit edit{{positionOf(from), positionOf(to)}, typedText(dice, reach / 3)};
    text.replace(from, to - from, edit.text);
    return edit;
  }
};

void followEditor(ModelEditor editor, testing::Dice& dice, int edits, size_t longestReach) {
  Text copy(editor.text, editor.counting);
  for (int step = 0; step < edits; ++step) {
    const Text snapshot = copy;
    const std::string before = editor.text;
    copy = copy.edited(editor.type(dice, dice.below(8) == 0 ? longestReach : 6));
    REQUIRE((copy.toString() == editor.text));
    REQUIRE((snapshot.toString() == before));
  }
}

TEST_CASE("the server's copy equals the editor's after random edits in each encoding") {
  testing::Dice dice(4);
  for (const Encoding encoding : allEncodings) {
    for (const bool crEndsLine : {true, false}) {
      const Counting counting{encoding, crEndsLine};
      followEditor({"", counting}, dice, 600, 30);
      std::string pieces;
      while (pieces.size() < 30'000) pieces += typedText(dice, 100);
      followEditor({pieces, counting}, dice, 25, 20'000);
    }
    std::string oneLine;
    while (oneLine.size() < 40'000) oneLine += "aé😀";
    followEditor({oneLine, {encoding}}, dice, 6, 6);
  }
}

TEST_CASE("a CR and an LF that meet at the seam of two pieces are one line ending") {
  for (size_t length = 8188; length < 8196; ++length) {
    const std::string head = std::string(length, 'a') + "\r";
    const Text text(head + "x\n" + std::string(20'000, 'b'), {});
    const Text joinedUp = text.edited({{{1, 0}, {1, 1}}, ""});
    CHECK(joinedUp.slice({{1, 0}, {1, 2}}) == "bb");
  }
}

TEST_CASE("positions out of range") {
  const Text text("a😀\r\nb", {});
  const auto typeAt = [&](Position start, Position end) {
    return text.edited({{start, end}, "!"}).toString();
  };
  CHECK(typeAt({0, 99}, {0, 99}) == "a😀!\r\nb");
  CHECK(typeAt({0, 0}, {2, 0}) == "!");
  CHECK(testing::failureOf([&] { typeAt({0, 0}, {3, 0}); }).ends_with("the last line is 1."));
  CHECK(testing::failureOf([&] { typeAt({0, 2}, {0, 2}); }).ends_with("inside a character."));
  CHECK(testing::failureOf([&] { typeAt({1, 0}, {0, 0}); }).ends_with("before its start."));
}

TEST_CASE("Neovim counts a last line ending that it did not send") {
  const Text text("a\nb", {.impliedFinalNewline = true});
  CHECK(text.edited({{{2, 0}, {2, 0}}, "c\n"}).toString() == "a\nb\nc");
  CHECK(text.edited({{{1, 1}, {2, 0}}, "\n\n"}).toString() == "a\nb\n");
  CHECK(text.edited({{{1, 0}, {2, 0}}, ""}).toString() == "a");
}

TEST_CASE("the edits between two texts make the second from the first") {
  testing::Dice dice(5);
  for (const Encoding encoding : allEncodings) {
    for (int round = 0; round < 400; ++round) {
      ModelEditor editor{typedText(dice, 60), {encoding, round % 2 == 0}};
      Text copy(editor.text, editor.counting);
      for (size_t count = dice.below(4); count > 0; --count) editor.type(dice, 12);
      const std::vector<TextEdit> edits =
          editsBetween(copy.toString(), editor.text, editor.counting);
      for (auto edit = edits.rbegin(); edit != edits.rend(); ++edit) copy = copy.edited(*edit);
      REQUIRE(copy.toString() == editor.text);
    }
  }
  const std::vector<TextEdit> minimal = editsBetween("x\n😀 old;\ny\n", "x\n😀 new;\ny\n", {});
  REQUIRE(minimal.size() == 1);
  CHECK(minimal[0].range == Range{{1, 3}, {1, 6}});
  CHECK(minimal[0].text == "new");
}

}  // namespace
}  // namespace lockstep::workspace
