#include "server/front/terminal/terminal.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include "base/text.hpp"
#include "server/front/terminal/invisible.hpp"

namespace lockstep::terminal {
namespace {

int graphicsCode(Style style) {
  switch (style) {
    case Style::bold: return 1;
    case Style::dim: return 2;
    case Style::red: return 31;
    case Style::green: return 32;
    case Style::yellow: return 33;
    case Style::cyan: return 36;
    case Style::plain: break;
  }
  return 0;
}

Style styleOfDiffLine(std::string_view line) {
  if (line.starts_with("+++ ") || line.starts_with("--- ")) return Style::bold;
  if (line.starts_with("@@")) return Style::cyan;
  if (line.starts_with('+')) return Style::green;
  return line.starts_with('-') ? Style::red : Style::plain;
}

}  // namespace

Fd openKeyboard() {
  for (const char* device : {static_cast<const char*>(::ttyname(STDIN_FILENO)), "/dev/tty"}) {
    Fd keyboard(device != nullptr ? ::open(device, O_RDONLY | O_NOCTTY | O_CLOEXEC) : -1);
    if (keyboard) return keyboard;
  }
  return {};
}

Terminal::Terminal(std::FILE* stream)
    : stream_(stream),
      coloured_(::isatty(::fileno(stream)) == 1 && !environmentVariable("NO_COLOR") &&
                environmentVariable("TERM") != "dumb") {}

void Terminal::write(std::string_view text, Style style) {
  if (text.empty()) return;
  std::string safe = printable(text);
  if (coloured_ && style != Style::plain) {
    safe = fmt::format("\x1b[{}m{}\x1b[0m", graphicsCode(style), safe);
  }
  std::fwrite(safe.data(), 1, safe.size(), stream_);
  std::fflush(stream_);
  atLineStart_ = text.ends_with('\n');
}

void Terminal::endLine() {
  if (!atLineStart_) write("\n");
}

void Terminal::line(std::string_view text, Style style) {
  endLine();
  write(text, style);
  write("\n");
}

void Terminal::diff(std::string_view unified) {
  if (unified.ends_with('\n')) unified.remove_suffix(1);
  if (unified.empty()) return;
  for (std::string_view text : split(unified, '\n')) {
    if (text.ends_with('\r')) text.remove_suffix(1);
    line(spellInvisible(text), styleOfDiffLine(text));
  }
}

void Terminal::patch(std::string_view unified) {
  if (::isatty(::fileno(stream_)) == 1) return diff(unified);
  std::fwrite(unified.data(), 1, unified.size(), stream_);
  std::fflush(stream_);
}

std::string yesNoPrompt(std::string_view question) { return fmt::format("{} [y/N] ", question); }

bool isYes(std::string_view answer) {
  const std::string word = asciiLower(trim(answer));
  return word == "y" || word == "yes";
}

bool askYesNo(Terminal& terminal, std::string_view question) {
  terminal.write(yesNoPrompt(question), Style::yellow);
  std::string answer;
  for (int byte = std::getchar(); byte != EOF && byte != '\n'; byte = std::getchar())
    answer += static_cast<char>(byte);
  terminal.markLineEnded();
  return isYes(answer);
}

bool confirm(Terminal& errors, std::string_view question) {
  if (::isatty(STDIN_FILENO) != 1) {
    errors.line("Nothing was changed, as there is no terminal to ask at. Add --yes.");
    return false;
  }
  return askYesNo(errors, question);
}

}  // namespace lockstep::terminal
