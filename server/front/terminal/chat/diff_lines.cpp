#include "server/front/terminal/chat/diff_lines.hpp"

#include <fmt/format.h>

#include <charconv>

#include "base/text.hpp"

namespace lockstep::terminal {
namespace {

/// One side of a hunk: the number of its next line, and how many are to come.
struct HunkSide {
  size_t next = 0;
  size_t left = 0;

  static HunkSide of(std::string_view header, char sign) {
    header.remove_prefix(header.find(sign) + 1);
    HunkSide side{0, 1};
    const char* end = header.data() + header.size();
    const char* comma = std::from_chars(header.data(), end, side.next).ptr;
    if (comma != end && *comma == ',') std::from_chars(comma + 1, end, side.left);
    return side;
  }

  size_t take() {
    if (left > 0) --left;
    return next++;
  }
};

Line numberedLine(std::string_view text, HunkSide& before, HunkSide& after) {
  const char sign = text.empty() ? ' ' : text[0];
  size_t number = sign == '+' ? 0 : before.take();
  if (sign != '-') number = after.take();
  Look colour = sign == '+' ? look::green : look::plain;
  if (sign == '-') colour = look::red;
  Line line(fmt::format("{:>6} ", number), look::dim);
  line.add(fmt::format("{} {}", sign, text.substr(text.empty() ? 0 : 1)), colour);
  return line.hang(Line(fmt::format("{:>8} ", sign), colour));
}

std::string_view pathInHeader(std::string_view header) {
  header = trim(header.substr(4));
  return header.starts_with("a/") || header.starts_with("b/") ? header.substr(2) : header;
}

}  // namespace

Lines diffLines(std::string_view unified, std::string_view named) {
  Lines lines;
  HunkSide before;
  HunkSide after;
  std::string_view oldPath;
  // Git's header and what follows it. They are shown if no `+++` comes to name the file.
  std::vector<std::string_view> headers;
  const auto showHeaders = [&] {
    for (const std::string_view header : std::exchange(headers, {})) {
      const bool names = header.starts_with("diff --git ");
      lines.push_back(
          Line("  ").add(names ? header.substr(11) : header, names ? look::bold : look::dim));
    }
  };
  bool firstHunk = true;
  for (std::string_view text : split(unified, '\n')) {
    if (text.ends_with('\r')) text.remove_suffix(1);
    if (text.starts_with('\\')) {
      lines.push_back(Line().padTo(7).add(text, look::dim));
    } else if (before.left + after.left > 0) {
      lines.push_back(numberedLine(text, before, after));
    } else if (text.starts_with("@@ ")) {
      before = HunkSide::of(text, '-');
      after = HunkSide::of(text, '+');
      if (!std::exchange(firstHunk, false)) lines.emplace_back("     ⋮", look::dim);
    } else if (text.starts_with("--- ")) {
      oldPath = pathInHeader(text);
    } else if (text.starts_with("+++ ")) {
      const bool deleted = pathInHeader(text) == "/dev/null";
      const std::string_view path = deleted ? oldPath : pathInHeader(text);
      Line name = Line("  ").add(path, look::bold);
      if (deleted) name.add("  deleted", look::red);
      if (oldPath == "/dev/null") name.add("  new", look::green);
      if (!lines.empty() || path != named || deleted) lines.push_back(std::move(name));
      std::erase_if(headers, [](std::string_view header) {
        return header.starts_with("diff --git ") || header.starts_with("deleted file ") ||
               header == "new file mode 100644";
      });
      showHeaders();
      firstHunk = true;
    } else if (!text.empty()) {
      if (text.starts_with("diff --git ")) showHeaders();
      headers.push_back(text);
    }
  }
  showHeaders();
  return lines;
}

}  // namespace lockstep::terminal
