#include "server/extensions/library/markdown_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "protocol/json.hpp"

namespace lockstep::extensions {
namespace {

std::string_view takeLine(std::string_view& text) {
  const size_t end = std::min(text.find('\n'), text.size());
  const std::string_view line = text.substr(0, end);
  text.remove_prefix(std::min(end + 1, text.size()));
  return line;
}

std::string unquoted(std::string value) {
  if (value.size() < 2 || value.front() != value.back()) return value;
  if (value.front() == '"') {
    const std::optional<Json> text = Json::tryParse(value);
    return text ? text->text() : value;
  }
  if (value.front() != '\'') return value;
  value = value.substr(1, value.size() - 2);
  for (size_t at = value.find("''"); at != std::string::npos; at = value.find("''", at + 1)) {
    value.erase(at, 1);
  }
  return value;
}

std::map<std::string, std::string> parseFields(std::string_view yaml) {
  std::map<std::string, std::string> fields;
  std::string* current = nullptr;
  while (!yaml.empty()) {
    const std::string_view line = takeLine(yaml);
    if (trim(line).empty() || line.starts_with('#')) continue;
    const size_t colon = line.find(':');
    if (line.starts_with(' ') || line.starts_with('\t') || colon == std::string_view::npos) {
      if (current == nullptr) continue;
      if (!current->empty()) *current += ' ';
      *current += trim(line);
      continue;
    }
    const std::string_view value = trim(line.substr(colon + 1));
    const bool opensBlock = value.find_first_of("|>") == 0 && value.size() <= 3;
    current = &fields[std::string(trim(line.substr(0, colon)))];
    *current = opensBlock ? "" : value;
  }
  for (auto& [name, value] : fields) value = unquoted(std::move(value));
  return fields;
}

}  // namespace

MarkdownFile MarkdownFile::parse(std::string_view text) {
  if (text.starts_with(utf8Bom)) text.remove_prefix(utf8Bom.size());
  std::string_view rest = text;
  if (trim(takeLine(rest)) == "---") {
    const std::string_view yaml = rest;
    while (!rest.empty()) {
      const size_t length = yaml.size() - rest.size();
      const std::string_view line = takeLine(rest);
      if (line.starts_with('-') && trim(line) == "---") {
        return {parseFields(yaml.substr(0, length)), std::string(trim(rest))};
      }
    }
  }
  return {{}, std::string(trim(text))};
}

std::vector<std::string> wordsOfArguments(std::string_view text) {
  std::vector<std::string> words;
  for (text = trim(text); !text.empty(); text = trim(text)) {
    const bool opensQuote = text.front() == '"' || text.front() == '\'';
    const size_t closing = opensQuote ? text.find(text.front(), 1) : std::string_view::npos;
    if (closing != std::string_view::npos) {
      words.emplace_back(text.substr(1, closing - 1));
      text.remove_prefix(closing + 1);
    } else {
      words.emplace_back(text.substr(0, text.find_first_of(" \t\r\n")));
      text.remove_prefix(words.back().size());
    }
  }
  return words;
}

std::string fillTemplate(std::string_view body, std::string_view arguments) {
  constexpr std::string_view allArguments = "$ARGUMENTS";
  constexpr size_t mostBytes = size_t{64} << 20;
  const std::vector<std::string> words = wordsOfArguments(arguments);
  const auto digitAt = [&](size_t at) {
    return at < body.size() && body[at] >= '0' && body[at] <= '9';
  };
  std::string text;
  bool used = false;
  for (size_t at = 0; at < body.size(); ++at) {
    if (body.substr(at).starts_with(allArguments)) {
      text += arguments;
      at += allArguments.size() - 1;
      used = true;
    } else if (body[at] == '$' && digitAt(at + 1) && body[at + 1] != '0' && !digitAt(at + 2)) {
      const auto index = static_cast<size_t>(body[++at] - '1');
      if (index < words.size()) text += words[index];
      used = true;
    } else {
      text += body[at];
    }
    if (text.size() > mostBytes) {
      throw Failure(Fault::tooLarge,
                    fmt::format("The template expands to over {} MiB. Give it shorter arguments.",
                                mostBytes >> 20));
    }
  }
  if (!used && !arguments.empty()) text.append("\n\n").append(arguments);
  return text;
}

}  // namespace lockstep::extensions
