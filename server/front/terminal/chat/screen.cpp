#include "server/front/terminal/chat/screen.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <optional>
#include <span>

namespace lockstep::terminal {
namespace {

std::string graphicsOf(Look wanted) {
  // In the order of the flags.
  constexpr std::array<int, 9> codes = {1, 2, 3, 4, 9, 31, 32, 33, 36};
  std::string graphics;
  for (size_t bit = 0; bit < codes.size(); ++bit) {
    if ((wanted >> bit & 1U) != 0) graphics += fmt::format("\x1b[{}m", codes[bit]);
  }
  return graphics;
}

std::optional<size_t> cursorIn(const Line& row) {
  Line before;
  for (const Line::Span& span : row.spans()) {
    if ((span.look & look::cursor) != 0) return before.width();
    before.add(span.text);
  }
  return std::nullopt;
}

/// If the terminal has gone, reading the keyboard finds that out.
void sendToTerminal(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(STDOUT_FILENO, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(static_cast<size_t>(count));
    } else if (errno == EAGAIN) {
      pollfd output{STDOUT_FILENO, POLLOUT, 0};
      ::poll(&output, 1, -1);
    } else if (errno != EINTR) {
      return;
    }
  }
}

}  // namespace

Screen::Size Screen::size() {
  winsize window{};
  if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0 || window.ws_col == 0 || window.ws_row == 0)
    return {};
  return {std::max<size_t>(window.ws_col, 8), window.ws_row};
}

std::string Screen::encode(const Line& line) const {
  std::string bytes;
  for (const Line::Span& span : line.spans()) {
    const std::string graphics = coloured_ ? graphicsOf(span.look) : "";
    bytes += graphics;
    bytes += span.text;
    if (!graphics.empty()) bytes += "\x1b[0m";
  }
  return bytes;
}

std::string Screen::eraseLive(size_t columns) const {
  if (!hasLive_) return "";
  // A terminal that has become narrower has wrapped the rows anew.
  size_t up = cursorColumn_ / columns;
  for (const size_t width : widthsAbove_)
    up += std::max<size_t>((width + columns - 1) / columns, 1);
  // Erasing from the screen's very first cell would make tmux copy the rows to its scrollback.
  return (up > 0 ? fmt::format("\x1b[{}A", up) : "") + "\r\x1b[C\x1b[J\r\x1b[K";
}

void Screen::draw(const Lines& finished, const Lines& live) {
  const Size now = size();
  // Mode 2026 has the terminal show all of this at once.
  std::string bytes = "\x1b[?2026h\x1b[?25l" + eraseLive(now.columns);
  for (const Line& line : finished) {
    for (const Line& row : line.whole() ? Lines{line} : line.wrapped(now.columns)) {
      bytes += encode(row);
      bytes += "\r\n";
    }
  }
  forget();
  const size_t liveStart = bytes.size();
  const std::span<const Line> rows = std::span(live).last(std::min(live.size(), now.rows));
  hasLive_ = !rows.empty();
  std::optional<size_t> cursor;
  // With wrapping off, a terminal that disagrees about an emoji's width cannot add a row.
  bytes += "\x1b[?7l";
  for (const Line& row : rows) {
    const bool last = &row == &rows.back();
    bytes += encode(row);
    bytes += last ? "\r" : "\r\n";
    if (!cursor) cursor = cursorIn(row);
    if (!cursor && !last) widthsAbove_.push_back(row.width());
  }
  bytes += "\x1b[?7h";
  cursorColumn_ = cursor.value_or(0);
  if (rows.size() > widthsAbove_.size() + 1)
    bytes += fmt::format("\x1b[{}A", rows.size() - widthsAbove_.size() - 1);
  if (cursorColumn_ > 0) bytes += fmt::format("\x1b[{}C", cursorColumn_);
  if (cursor || !hasLive_) bytes += "\x1b[?25h";
  // A terminal rewraps before it tells its new size, and a draw in between leaves rows behind.
  std::string drawn = fmt::format("{}x{}{}", now.columns, now.rows, bytes.substr(liveStart));
  if (finished.empty() && drawn == drawn_) return;
  drawn_ = std::move(drawn);
  sendToTerminal(bytes + "\x1b[?2026l");
}

void Screen::clear() {
  sendToTerminal(eraseLive(size().columns) + "\x1b[H\x1b[2J");
  forget();
  invalidate();
}

void Screen::forget() {
  hasLive_ = false;
  widthsAbove_.clear();
}

}  // namespace lockstep::terminal
