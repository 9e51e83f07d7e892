#include "server/config/amend.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "base/failure.hpp"
#include "base/text.hpp"

namespace lockstep::config {
namespace {

/// Finds where things are in a text that `Json::parse` has accepted, which gives no positions.
class SettingsText {
 public:
  explicit SettingsText(std::string_view text) : text_(text) {}

  /// The start of the next token.
  size_t skipBlank(size_t at) const {
    while (at < text_.size()) {
      const std::string_view rest = text_.substr(at);
      if (rest.starts_with("//")) {
        at = std::min(text_.find_first_of("\r\n", at), text_.size());
      } else if (rest.starts_with("/*")) {
        at = std::min(text_.find("*/", at + 2), text_.size() - 2) + 2;
      } else if (rest.starts_with(utf8Bom)) {
        at += utf8Bom.size();
      } else if (std::string_view(" \t\r\n,:").find(rest.front()) != std::string_view::npos) {
        ++at;
      } else {
        break;
      }
    }
    return at;
  }

  size_t endOfValue(size_t at) const {
    if (byte(at) == '"') {
      for (++at; byte(at) != '"'; ++at) at += byte(at) == '\\' ? 1 : 0;
      return at + 1;
    }
    if (byte(at) != '{' && byte(at) != '[')
      return std::min(text_.find_first_of(" \t\r\n,]}/", at + 1), text_.size());
    at = skipBlank(at + 1);
    while (byte(at) != '}' && byte(at) != ']') at = skipBlank(endOfValue(at));
    return at + 1;
  }

  /// Where the member's value starts. Of two with one name, the last counts.
  std::optional<size_t> valueOf(size_t object, const std::string& name) const {
    std::optional<size_t> found;
    for (size_t at = skipBlank(object + 1); byte(at) != '}'; at = skipBlank(endOfValue(at))) {
      const size_t end = endOfValue(at);
      const bool named = Json::parse(text_.substr(at, end - at)).text() == name;
      at = skipBlank(end);
      if (named) found = at;
    }
    return found;
  }

  /// The line break and indentation before this token, if it starts its line.
  std::string_view breakBefore(size_t at) const {
    size_t start = text_.find_last_not_of(" \t", at - 1);
    if (text_[start] != '\n') return {};
    if (start > 0 && text_[start - 1] == '\r') --start;
    return text_.substr(start, at - start);
  }

  char byte(size_t at) const {
    if (at >= text_.size()) throw Failure(Fault::invalidArguments, "it ends too early");
    return text_[at];
  }

 private:
  std::string_view text_;
};

Json nested(std::span<const std::string> place, Json value) {
  if (place.empty()) return value;
  return Json::object().set(place.front(), nested(place.subspan(1), std::move(value)));
}

}  // namespace

bool holdsNoSettings(std::string_view text) {
  if (SettingsText(text).skipBlank(0) < text.size()) return false;
  try {
    // A comment that is never closed may have swallowed settings.
    return Json::parse(fmt::format("{}\nnull", text), Json::Dialect::relaxed).isNull();
  } catch (const Failure&) {
    return false;
  }
}

std::string amended(std::string_view text, const Amendment& amendment) {
  const std::string_view body = text.substr(text.starts_with(utf8Bom) ? utf8Bom.size() : 0);
  std::span<const std::string> place = amendment.place;
  if (trim(body).empty()) return nested(place, amendment.value).dumpIndented() + "\n";
  if (holdsNoSettings(body)) {
    return fmt::format("{}{}{}\n", text, text.ends_with('\n') ? "" : "\n",
                       nested(place, amendment.value).dumpIndented());
  }
  if (!Json::parse(body, Json::Dialect::relaxed).isObject())
    throw Failure(Fault::invalidArguments, "it is not a JSON object");

  const SettingsText source(text);
  std::string result(text);
  size_t at = source.skipBlank(0);
  for (; !place.empty() && source.byte(at) == '{'; place = place.subspan(1)) {
    if (const std::optional<size_t> value = source.valueOf(at, place.front())) {
      at = *value;
      continue;
    }
    // A new member goes first, where no comment or comma of another has to move.
    const size_t first = source.skipBlank(at + 1);
    const bool alone = source.byte(first) == '}';
    const std::string_view lineBreak = source.breakBefore(first);
    const std::string member =
        fmt::format("{}{}{}: {}{}", lineBreak, alone && !lineBreak.empty() ? "  " : "",
                    Json(place.front()).dump(), nested(place.subspan(1), amendment.value).dump(),
                    alone ? "" : ",");
    return result.insert(at + 1, member);
  }
  return result.replace(at, source.endOfValue(at) - at, nested(place, amendment.value).dump());
}

void amendUserSettings(const Paths& paths, std::span<const Amendment> amendments) {
  const Path named = paths.config / "config.json";
  try {
    // People keep their settings in a repository of dotfiles, behind a link.
    const Path file =
        std::filesystem::is_symlink(named) ? std::filesystem::canonical(named) : named;
    const std::optional<std::string> before = readFileIfPresent(file);
    if (before && ::access(file.c_str(), W_OK) != 0) throwSystemError("it cannot be written");
    std::string text = before.value_or("");
    for (const Amendment& amendment : amendments) text = amended(text, amendment);
    const std::filesystem::perms mode = std::filesystem::status(file).permissions();
    writePrivateFile(file, text, Durability::synced);
    if (before) std::filesystem::permissions(file, mode);
  } catch (const std::runtime_error& error) {
    Json wanted = Json::object();
    for (const Amendment& amendment : amendments)
      wanted = Json::parse(amended(wanted.dump(), amendment));
    throw Failure(Fault::ioError, fmt::format("{} was not changed: {}. Add this to it: {}",
                                              named.string(), error.what(), wanted.dump()));
  }
}

}  // namespace lockstep::config
