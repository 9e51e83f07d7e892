#include "workspace/text/lines.hpp"

#include "base/text.hpp"

namespace lockstep::workspace {
namespace {

template <typename Visit>
void forEachLine(std::string_view text, const Visit& visit) {
  while (!text.empty()) {
    const size_t newline = text.find('\n');
    const size_t length = newline == std::string_view::npos ? text.size() : newline + 1;
    visit(text.substr(0, length));
    text.remove_prefix(length);
  }
}

}  // namespace

Lines splitLines(std::string_view text) {
  Lines lines;
  forEachLine(text, [&](std::string_view line) { lines.push_back(line); });
  return lines;
}

size_t countLines(std::string_view text) {
  size_t count = 0;
  forEachLine(text, [&](std::string_view /*line*/) { ++count; });
  return count;
}

std::string_view joined(const Lines& lines, size_t from, size_t to) {
  if (from >= to) return {};
  return {lines[from].data(), lines[to - 1].data() + lines[to - 1].size()};
}

std::string_view endingOf(std::string_view line) {
  if (line.ends_with("\r\n")) return "\r\n";
  return line.ends_with('\n') ? "\n" : "";
}

std::string_view withoutEnding(std::string_view line) {
  return line.substr(0, line.size() - endingOf(line).size());
}

std::string_view withoutBom(std::string_view bytes) {
  return bytes.starts_with(utf8Bom) ? bytes.substr(utf8Bom.size()) : bytes;
}

Endings endingsOf(std::string_view text) {
  bool lf = false;
  bool crlf = false;
  forEachLine(text, [&](std::string_view line) {
    const size_t length = endingOf(line).size();
    lf = lf || length == 1;
    crlf = crlf || length == 2;
  });
  if (crlf) return lf ? Endings::mixed : Endings::crlf;
  return lf ? Endings::lf : Endings::none;
}

std::string withEndings(std::string_view text, std::string_view ending) {
  std::string result;
  result.reserve(text.size());
  forEachLine(text, [&](std::string_view line) {
    result += withoutEnding(line);
    if (line.ends_with('\n')) result += ending;
  });
  return result;
}

bool looksBinary(std::string_view bytes) {
  constexpr size_t examined = 8000;
  return bytes.substr(0, examined).find('\0') != std::string_view::npos;
}

}  // namespace lockstep::workspace
