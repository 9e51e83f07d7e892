#include "server/context/mention_syntax.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/text.hpp"

namespace lockstep::context {
namespace {

constexpr std::string_view mentionSpaces = " \t\r\n";
constexpr std::string_view mentionOpeners = " \t([{\"'*,";
constexpr std::string_view mentionClosers = ".,;:!?)]}\"'*";
constexpr size_t mostReadings = 6;

bool isAscii(char byte) { return static_cast<unsigned char>(byte) < 0x80U; }

/// `rest` follows the opening quote, and is left just past the closing one.
std::optional<std::string> takeQuoted(std::string_view& rest) {
  std::string name;
  for (size_t at = 0; at < rest.size() && name.size() <= longestMention; ++at) {
    if (rest[at] == '"') {
      rest.remove_prefix(at + 1);
      return name;
    }
    const std::string_view pair = rest.substr(at, 2);
    if (pair == "\\\"" || pair == "\\\\") ++at;
    name += rest[at];
  }
  return std::nullopt;
}

Readings readingsOf(std::string_view word) {
  // These need no space after them. The first is a no-break space.
  constexpr auto wideClosers = std::to_array<std::string_view>(
      {"\xC2\xA0", "，", "。", "、", "：", "；", "！", "？", "）", "」", "　", "’", "”", "—"});
  Readings readings;
  while (readings.size() < mostReadings &&
         word.find_first_not_of(mentionClosers) != std::string_view::npos) {
    readings.emplace_back(word);
    size_t end = word.size();
    for (const std::string_view closer : wideClosers) end = std::min(end, word.find(closer));
    if (end < word.size()) {
      word = word.substr(0, end);
    } else if (word.ends_with("'s")) {
      word.remove_suffix(2);
    } else if (mentionClosers.find(word.back()) != std::string_view::npos) {
      word.remove_suffix(1);
    } else {
      break;
    }
  }
  return readings;
}

void addMentionsOfLine(std::string_view line, std::vector<Readings>& found, size_t& read) {
  for (size_t at = line.find('@'); at != std::string_view::npos && read < mostMentionsRead;
       at = line.find('@', at + 1)) {
    const char before = at > 0 ? line[at - 1] : ' ';
    if (isAscii(before) && mentionOpeners.find(before) == std::string_view::npos) continue;
    ++read;
    std::string_view rest = line.substr(at + 1);
    Readings readings;
    if (rest.starts_with('"')) {
      rest.remove_prefix(1);
      if (const auto name = takeQuoted(rest); name && !name->empty()) {
        readings.push_back(*name);
        at = line.size() - rest.size() - 1;
      }
    } else {
      rest = rest.substr(0, longestMention + 1);
      rest = rest.substr(0, std::min(rest.find_first_of(mentionSpaces), rest.find(",@")));
      if (rest.size() <= longestMention) readings = readingsOf(rest);
    }
    if (!readings.empty() && std::ranges::find(found, readings) == found.end())
      found.push_back(std::move(readings));
  }
}

/// Takes `12` or `L12` off the start.
std::optional<size_t> takeLineNumber(std::string_view& text) {
  const std::string_view digits = text.substr(text.starts_with('L') ? 1 : 0);
  uint32_t number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (error != std::errc() || number == 0) return std::nullopt;
  text = digits.substr(static_cast<size_t>(end - digits.data()));
  return number;
}

}  // namespace

std::vector<Readings> parseMentions(std::string_view text) {
  std::vector<Readings> found;
  size_t read = 0;
  bool inCode = false;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    const std::string_view start = trim(line);
    if (start.starts_with("```") && start.find('`', start.find_first_not_of('`')) > start.size()) {
      inCode = !inCode;
    } else if (!inCode) {
      addMentionsOfLine(line, found, read);
    }
  }
  return found;
}

std::string writeMention(std::string_view name) {
  const bool plain = !name.empty() && name.find_first_of(" \t\"@") == std::string_view::npos &&
                     readingsOf(name) == Readings{std::string(name)};
  if (plain) return "@" + std::string(name);
  std::string quoted = "@\"";
  for (const char byte : name) {
    if (byte == '"' || byte == '\\') quoted += '\\';
    quoted += byte;
  }
  return quoted + '"';
}

std::optional<FilePart> FilePart::parse(std::string_view name) {
  const size_t mark = name.find_last_of("#:");
  if (mark == std::string_view::npos || mark == 0) return std::nullopt;
  std::string_view rest = name.substr(mark + 1);
  const std::optional<size_t> first = takeLineNumber(rest);
  std::optional<size_t> last = first;
  if (first && rest.starts_with('-')) {
    rest.remove_prefix(1);
    last = takeLineNumber(rest);
  }
  if (first && last && *first <= *last && rest.empty())
    return FilePart{std::string(name.substr(0, mark)), *first, *last};
  // A private member's own name may start with `#`.
  size_t hash = name.rfind('#');
  if (hash == std::string_view::npos || hash == 0 || hash + 1 == name.size()) return std::nullopt;
  if (name[hash - 1] == '#') --hash;
  return FilePart{.path = std::string(name.substr(0, hash)),
                  .symbol = std::string(name.substr(hash + 1))};
}

}  // namespace lockstep::context
