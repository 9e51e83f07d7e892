// What a terminal sends, and what is drawn on one.

#include "base/text.hpp"
#include "server/front/terminal/chat/diff_lines.hpp"
#include "server/front/terminal/chat/line_editor.hpp"
#include "server/front/terminal/chat/markdown.hpp"
#include "tests/fuzz/targets.hpp"

namespace lockstep::fuzz {
namespace {

constexpr size_t narrowTerminal = 20;

void requireDrawable(const terminal::Lines& lines) {
  for (const terminal::Line& row : terminal::wrapped(lines, narrowTerminal)) {
    require(row.width() <= narrowTerminal);
    for (const terminal::Line::Span& span : row.spans())
      require(printable(span.text) == span.text && span.text.find('\n') == std::string::npos);
  }
}

}  // namespace

void terminalText(std::string_view input) {
  const std::vector<terminal::Key> keys = terminal::KeyParser().feed(input);
  terminal::KeyParser parser;
  std::vector<terminal::Key> oneByOne;
  for (const char& byte : input) {
    for (terminal::Key& key : parser.feed({&byte, 1})) oneByOne.push_back(std::move(key));
  }
  require(oneByOne == keys);

  terminal::LineEditor editor;
  for (const terminal::Key& key : keys) {
    editor.press(key);
    // Cutting and pasting can double the text again and again.
    if (editor.text().size() > 4096) break;
    require(editor.cursor() <= editor.text().size() && isValidUtf8(editor.text()));
  }
  requireDrawable(editor.rows(narrowTerminal, 5, ""));

  terminal::MarkdownStream reply(narrowTerminal, true);
  for (size_t at = 0; at < input.size(); at += 64) {
    reply.add(input.substr(at, 64));
    requireDrawable(reply.takeSettled());
  }
  requireDrawable(reply.rest());
  requireDrawable(terminal::diffLines(input));
}

}  // namespace lockstep::fuzz
