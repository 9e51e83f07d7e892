#include "server/secrets/values.hpp"

#include <algorithm>
#include <array>
#include <functional>

#include "base/text.hpp"
#include "base/url.hpp"
#include "protocol/json.hpp"
#include "server/secrets/redactor.hpp"
#include "server/secrets/tokens.hpp"

namespace lockstep::secrets {
namespace {

constexpr size_t none = std::string_view::npos;

// These match a name in lower case, with `_` for its punctuation.
constexpr auto secretNamePatterns = std::to_array<std::string_view>(
    {"*_key",         "*_keys",       "*_key_*",     "*apikey*",  "*accesskey*", "*privatekey*",
     "*token",        "*_token_*",    "token_*",     "*secret*",  "*password*",  "*passwd*",
     "*passphrase*",  "*credential*", "*_pass",      "*_pwd",     "*_pat",       "*_auth",
     "*_auth_*",      "*_dsn",        "*_cookie",    "*_jwt",     "op_session*", "bw_session",
     "sshpass",       "*authident",   "*accountkey", "*webhook*", "*_pw",        "*conn*str*",
     "bundle_*__com", "bundle_*__io"});
/// Too short or too common to mean a secret in the environment, but they do in a file or a URL.
constexpr auto secretFieldNames =
    std::to_array<std::string_view>({"key", "pass", "pwd", "auth", "sig", "signature", "salt"});
/// What a secret name is about, where it is not the secret itself.
constexpr auto describingEndings = std::to_array<std::string_view>(
    {"_name", "_file", "_path", "_dir", "_type", "_host", "_user", "_username", "_region",
     "_method", "_provider", "_header", "_prefix", "_domain", "_backend", "_mode", "_email",
     "_algorithm", "_hasher"});
constexpr auto placeholderStarts = std::to_array<std::string_view>(
    {"${", "$(", "{{", "<", "your", "change", "replace", "xxxx", "****", "./", "../", "~/"});

bool isSecretField(std::string_view name) {
  const std::string lower = asciiLower(name);
  const auto ends = [&](std::string_view ending) { return lower.ends_with(ending); };
  return (isSecretName(name) && std::ranges::none_of(describingEndings, ends)) ||
         std::ranges::find(secretFieldNames, lower) != secretFieldNames.end();
}

bool isNameByte(char c) { return isLetterOrDigit(c) || c == '_' || c == '-' || c == '.'; }

/// The name before the `=` or `:` at this place.
std::string_view nameBefore(std::string_view text, size_t separator) {
  constexpr size_t longestName = 200;
  text = text.substr(0, separator);
  text.remove_prefix(text.size() - std::min(text.size(), longestName));
  text = text.substr(0, text.find_last_not_of(" \t\"'") + 1);
  size_t start = text.size();
  while (start > 0 && isNameByte(text[start - 1])) --start;
  return text.substr(start);
}

/// The value that the text starts with: quoted, or up to a comment.
std::string_view leadingValue(std::string_view text) {
  text = trim(text.substr(0, longestToken));
  if (text.empty() || (text.front() != '"' && text.front() != '\'')) {
    return trim(text.substr(0, text.find(" #")));
  }
  size_t end = 1;
  while (end < text.size() && text[end] != text.front()) end += text[end] == '\\' ? 2 : 1;
  return text.substr(1, end - 1);
}

void forEachWord(std::string_view text, std::string_view punctuation,
                 const std::function<void(std::string_view)>& visit) {
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = start;
    while (end < text.size() &&
           (isLetterOrDigit(text[end]) || punctuation.find(text[end]) != none)) {
      ++end;
    }
    if (end > start) visit(text.substr(start, end - start));
    // The letter of an escape such as `\n` is no part of the next word.
    if (end < text.size() && text[end] == '\\') ++end;
  }
}

void addUrlCredentials(std::string_view text, std::vector<std::string>& found) {
  for (size_t at = text.find("://"); at != none; at = text.find("://", at + 3)) {
    std::string_view url = text.substr(at + 3, longestToken);
    url = url.substr(0, url.find_first_of(" \t\r\n\"'"));
    const std::string_view authority = url.substr(0, url.find('/'));
    const size_t host = authority.rfind('@');
    if (host == none) continue;
    const std::string_view userInfo = authority.substr(0, host);
    const size_t colon = userInfo.find(':');
    const std::string_view user = userInfo.substr(0, colon);
    const std::string_view password = colon == none ? "" : userInfo.substr(colon + 1);
    // A token may stand where the user's name would.
    constexpr size_t longestUserName = 19;
    if (user.size() > longestUserName || looksRandom(user)) found.emplace_back(user);
    if (colon != none && password != "x-oauth-basic") found.emplace_back(password);
  }
}

/// Collects distinctive values, each in the spellings that programs print.
class ValueList {
 public:
  void add(std::string_view value) {
    if (!isDistinctive(value)) return;
    const std::string quoted = Json(toValidUtf8(value)).dump();
    const Json unquoted = Json::tryParse('"' + std::string(value) + '"').value_or(Json());
    for (const std::string& spelling : {std::string(value), percentDecoded(value),
                                        quoted.substr(1, quoted.size() - 2), unquoted.text()}) {
      if (spelling.size() >= Redactor::shortestSecret) values_.push_back(spelling);
    }
  }

  /// Of a URL or a connection string, only the credentials are secret.
  void addNamed(std::string_view value) {
    if (value.find("://") == none) {
      add(value);
      // As in "user:password".
      if (std::ranges::count(value, ':') == 1) add(value.substr(value.find(':') + 1));
    }
    forEachWord(value, "_-", [&](std::string_view word) {
      if (looksRandom(word)) add(word);
    });
  }

  void addCredentials(std::string_view text) {
    for (const std::string& credential : credentialsIn(text)) add(credential);
  }

  std::vector<std::string> take() && {
    std::ranges::sort(values_);
    values_.erase(std::unique(values_.begin(), values_.end()), values_.end());
    return std::move(values_);
  }

 private:
  std::vector<std::string> values_;
};

/// The formats that have no `name = value`.
void addPositional(std::string_view line, ValueList& values) {
  constexpr std::string_view netrcWord = "password ";
  if (const size_t at = line.find(netrcWord); at != none && !line.starts_with('#')) {
    const std::string_view rest = leadingValue(line.substr(at + netrcWord.size()));
    values.add(rest.substr(0, rest.find(' ')));
  }
  // host:port:database:user:password
  if (std::ranges::count(line, ':') == 4 && line.find_first_of("= \"") == none) {
    values.add(line.substr(line.rfind(':') + 1));
  }
}

}  // namespace

bool isSecretName(std::string_view name) {
  std::string plain = asciiLower(name);
  std::ranges::replace_if(plain, [](char c) { return !isLetterOrDigit(c); }, '_');
  // A second of its kind is numbered, as in `API_KEY2`.
  plain.erase(plain.find_last_not_of("0123456789_") + 1);
  return std::ranges::any_of(secretNamePatterns, [&](std::string_view pattern) {
    return matchesWildcard(pattern, plain);
  });
}

bool isDistinctive(std::string_view value) {
  if (value.size() < Redactor::shortestSecret || value.size() > longestToken) return false;
  const std::string lower = asciiLower(value);
  const auto starts = [&](std::string_view start) { return lower.starts_with(start); };
  if (std::ranges::any_of(placeholderStarts, starts) && !looksRandom(value)) return false;
  const auto consistsOf = [](std::string_view text, std::string_view bytes) {
    return text.find_first_not_of(bytes) == none;
  };
  if (value.front() == '/' && std::ranges::count(value, '/') > 1 && !looksRandom(value)) {
    return false;
  }
  if (value.front() == '$' && consistsOf(value.substr(1), "ABCDEFGHIJKLMNOPQRSTUVWXYZ_")) {
    return false;
  }
  constexpr size_t longestWord = 15;
  if (value.size() > longestWord) return true;
  // Words such as "postgres", "Password" or "my_app_dev", a number or an address.
  constexpr std::string_view letters = "abcdefghijklmnopqrstuvwxyz_-";
  return !consistsOf(value.substr(1), letters) && !consistsOf(value, "0123456789.:") &&
         !consistsOf(value, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
}

std::vector<std::string> credentialsIn(std::string_view text) {
  std::vector<std::string> found;
  addUrlCredentials(text, found);
  // As in "Server=db;Password=…", "host=db password=…" and "?access_token=…".
  for (size_t at = text.find('='); at != none; at = text.find('=', at + 1)) {
    const std::string_view name = nameBefore(text, at);
    if (name.empty() || !isSecretField(name)) continue;
    const std::string_view value = leadingValue(text.substr(at + 1));
    if (value.empty() || value.find("://") != none) continue;
    found.emplace_back(value.substr(0, value.find_first_of(";& \t\r\n\"'")));
  }
  const std::string lower = asciiLower(text);
  for (const std::string_view scheme :
       {": bearer ", ": basic ", ": token ", "authorization=bearer ", "authorization=bearer%20",
        "authorization=basic ", "authorization=basic%20"}) {
    for (size_t at = lower.find(scheme); at != none; at = lower.find(scheme, at + 1)) {
      const std::string_view rest = text.substr(at + scheme.size(), longestToken);
      found.emplace_back(rest.substr(0, rest.find_first_of(", \t\r\n\"'")));
    }
  }
  return found;
}

std::vector<std::string> valuesInVariable(std::string_view name, std::string_view value) {
  ValueList values;
  if (isSecretName(name) && isSecretField(name)) values.addNamed(trim(value));
  values.addCredentials(value);
  return std::move(values).take();
}

std::vector<std::string> valuesInFile(std::string_view text) {
  ValueList values;
  bool inSecretBlock = false;
  for (const std::string_view whole : split(text, '\n')) {
    const std::string_view line = trim(whole);
    for (size_t at = line.find_first_of("=:"); at != none; at = line.find_first_of("=:", at + 1)) {
      const std::string_view name = nameBefore(line, at);
      // Terraform writes `"db_password": {"value": "…"}`.
      const bool inherits = inSecretBlock && (name == "value" || name == "default");
      if (name.empty() || (!inherits && !isSecretField(name))) continue;
      const std::string_view value = leadingValue(line.substr(at + 1));
      inSecretBlock = value.starts_with('{');
      if (!inSecretBlock) values.addNamed(value);
    }
    values.addCredentials(line);
    addPositional(line, values);
    // A line of a private key counts only whole. Where colours split it, a piece that was redacted
    // first would keep the rest from being recognised.
    const auto isBase64 = [](char c) { return isLetterOrDigit(c) || c == '+' || c == '/'; };
    constexpr size_t shortestKeyLine = 64;
    if (line.size() >= shortestKeyLine && std::ranges::all_of(line, isBase64) &&
        looksRandom(line)) {
      values.add(line);
      continue;
    }
    // The second kind of word is base64.
    for (const std::string_view punctuation : {"_-", "+/"}) {
      forEachWord(line, punctuation, [&](std::string_view word) {
        if (looksRandom(word)) values.add(word);
      });
    }
  }
  // A file may hold a token and nothing else.
  constexpr size_t shortestAlone = 16;
  if (const std::string_view all = trim(text);
      all.size() >= shortestAlone && all.find_first_of(" \t\n=:") == none) {
    values.add(all);
  }
  return std::move(values).take();
}

std::vector<std::string> variableNames(std::string_view text) {
  std::vector<std::string> names;
  for (std::string_view line : split(text, '\n')) {
    line = trim(line);
    if (line.starts_with("export ")) line = trim(line.substr(line.find(' ')));
    const size_t equals = line.find('=');
    const std::string_view name = trim(line.substr(0, equals));
    // The last line of a value in base64 also ends with `=`.
    const bool plain = name.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == none ||
                       name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == none;
    if (equals != none && !name.empty() && plain && !looksRandom(name)) names.emplace_back(name);
  }
  return names;
}

std::string withoutCredentialLines(std::string_view text) {
  std::string kept;
  for (const std::string_view line : split(text, '\n')) {
    const std::string_view setting = trim(line);
    const bool comment = setting.empty() || setting.front() == '#' || setting.front() == ';';
    const size_t equals = setting.find('=');
    const size_t separator = equals != none ? equals : setting.find(':');
    const std::string_view name = separator == none ? "" : nameBefore(setting, separator);
    const bool secret = isSecretField(name) && name != "always-auth";
    const bool understood = comment || separator != none || setting.starts_with("- ");
    if (understood && !secret && credentialsIn(line).empty() && valuesInFile(line).empty()) {
      kept += line;
    }
    kept += '\n';
  }
  kept.pop_back();
  return kept;
}

}  // namespace lockstep::secrets
