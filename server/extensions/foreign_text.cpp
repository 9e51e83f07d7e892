#include "server/extensions/foreign_text.hpp"

#include <algorithm>
#include <cctype>

#include "base/text.hpp"

namespace lockstep::extensions {

std::string plainText(std::string_view text) {
  std::string plain;
  for (size_t end = text.find("\r\n"); end != std::string_view::npos; end = text.find("\r\n")) {
    plain += printable(text.substr(0, end));
    plain += "\r\n";
    text.remove_prefix(end + 2);
  }
  return plain + printable(text);
}

std::string plainText(std::string_view text, size_t limit) {
  return plainText(utf8Prefix(text, limit)) + (text.size() > limit ? "…" : "");
}

std::string plainLine(std::string_view text, size_t limit) {
  std::string line = plainText(trim(text), limit);
  std::erase(line, '\r');
  std::replace(line.begin(), line.end(), '\n', ' ');
  return line;
}

void makePlain(Json& value) {
  if (value.isString()) {
    value = plainText(value.text());
  } else if (value.isArray()) {
    for (Json& item : value.editItems()) makePlain(item);
  } else if (value.isObject()) {
    for (auto& [key, member] : value.editMembers()) {
      key = plainText(key);
      makePlain(member);
    }
  }
}

std::string identifierFrom(std::string_view text) {
  std::string name(text);
  for (char& letter : name) {
    if (std::isalnum(static_cast<unsigned char>(letter)) == 0 && letter != '-') letter = '_';
  }
  return name;
}

}  // namespace lockstep::extensions
