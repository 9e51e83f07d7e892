#include <fmt/format.h>

#include <limits>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "protocol/json.hpp"
#include "protocol/json_long_strings.hpp"

namespace lockstep {
namespace {

/// Keeps the last value of each key, so that a check and a use can never see different ones.
void dropRepeatedKeys(Json::Object& members) {
  constexpr size_t cheapToScan = 16;
  if (members.size() <= cheapToScan) {
    bool repeated = false;
    for (size_t later = 1; later < members.size(); ++later) {
      for (size_t earlier = 0; earlier < later; ++earlier) {
        repeated = repeated || members[earlier].key == members[later].key;
      }
    }
    if (!repeated) return;
  }
  std::unordered_map<std::string, size_t> positions;
  Json::Object unique;
  for (Json::Member& member : members) {
    const auto [position, isNew] = positions.try_emplace(member.key, unique.size());
    if (isNew) {
      unique.push_back(std::move(member));
    } else {
      unique[position->second].value = std::move(member.value);
    }
  }
  members = std::move(unique);
}

/// Receives nlohmann's SAX events, whose names it must use.
class JsonBuilder final : public nlohmann::json_sax<nlohmann::json> {
 public:
  Json root;
  std::string problem;
  /// Strings that were taken out of the text, to be put back by their position.
  std::map<size_t, std::string> longStrings;

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override {
    const bool fits = value <= static_cast<uint64_t>(std::numeric_limits<int64_t>::max());
    return fits ? add(value) : add(static_cast<double>(value));
  }
  bool number_float(double value, const std::string& /*text*/) override { return add(value); }
  bool string(std::string& value) override { return add(restored(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*size*/) override { return open(Json::object()); }
  bool start_array(size_t /*size*/) override { return open(Json::array()); }
  bool key(std::string& name) override {
    open_.back().editMembers().push_back({restored(name), nullptr});
    return true;
  }
  bool end_object() override {
    dropRepeatedKeys(open_.back().editMembers());
    return end_array();
  }
  bool end_array() override {
    Json finished = std::move(open_.back());
    open_.pop_back();
    return add(std::move(finished));
  }
  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    std::string_view message = error.what();
    message.remove_prefix(message.find("] ") + 2);
    // The token that it quotes could be huge, or a secret.
    problem = firstLine(message.substr(0, message.find("; last read")), 200);
    return false;
  }

 private:
  std::string restored(std::string& read) {
    const auto taken = longStrings.find(stringsRead_++);
    return std::move(taken != longStrings.end() ? taken->second : read);
  }

  bool open(Json container) {
    if (open_.size() == Json::maxDepth) {
      problem = fmt::format("values are nested more than {} deep", Json::maxDepth);
      return false;
    }
    open_.push_back(std::move(container));
    return true;
  }

  bool add(Json value) {
    if (open_.empty()) {
      root = std::move(value);
    } else if (open_.back().isArray()) {
      open_.back().push(std::move(value));
    } else {
      open_.back().editMembers().back().value = std::move(value);
    }
    return true;
  }

  std::vector<Json> open_;
  size_t stringsRead_ = 0;
};

/// Where the string or comment that starts at `at` ends, or `at` if none starts there.
size_t endOfStringOrComment(std::string_view text, size_t at) {
  const std::string_view rest = text.substr(at);
  if (rest.starts_with("//")) return std::min(text.find('\n', at), text.size());
  if (rest.starts_with("/*")) return std::min(text.find("*/", at + 2), text.size() - 1) + 1;
  if (!rest.starts_with('"')) return at;
  do {
    at += text[at] == '\\' ? 2U : 1U;
  } while (at < text.size() && text[at] != '"');
  return at;
}

/// Turns trailing commas into spaces, which keeps the positions in error messages true.
std::string withoutTrailingCommas(std::string_view text) {
  std::string cleaned(text);
  size_t comma = std::string::npos;
  for (size_t at = 0; at < text.size(); ++at) {
    const char symbol = text[at];
    const size_t end = endOfStringOrComment(text, at);
    if ((symbol == ']' || symbol == '}') && comma != std::string::npos) cleaned[comma] = ' ';
    const bool blank = (symbol == '/' && end != at) || trim(text.substr(at, 1)).empty();
    if (!blank) comma = symbol == ',' ? at : std::string::npos;
    at = end;
  }
  return cleaned;
}

bool parseInto(JsonBuilder& builder, std::string_view text, bool allowComments) {
  // nlohmann takes a NUL for the end of the input, and would accept whatever follows it.
  if (const size_t nul = text.find('\0'); nul != std::string_view::npos) {
    builder.problem = fmt::format("byte {} is NUL; the text must be UTF-8, not UTF-16", nul + 1);
    return false;
  }
  return nlohmann::json::sax_parse(text.data(), text.data() + text.size(), &builder,
                                   nlohmann::json::input_format_t::json, true, allowComments);
}

/// The fast way, for text with long strings. If it gives nothing, the plain way finds the error.
std::optional<Json> parseWithLongStrings(std::string_view text) {
  if (text.size() <= LongStrings::minBytes) return std::nullopt;
  std::optional<LongStrings> taken = LongStrings::takeFrom(text);
  if (!taken) return std::nullopt;
  JsonBuilder builder;
  builder.longStrings = std::move(taken->decoded);
  if (!parseInto(builder, taken->rest, false)) return std::nullopt;
  return std::move(builder.root);
}

}  // namespace

Json Json::parse(std::string_view text, Dialect dialect) {
  if (dialect == Dialect::strict) {
    if (std::optional<Json> value = parseWithLongStrings(text)) return std::move(*value);
  }
  JsonBuilder builder;
  const bool parsed = dialect == Dialect::relaxed
                          ? parseInto(builder, withoutTrailingCommas(text), true)
                          : parseInto(builder, text, false);
  if (!parsed) throw Failure(Fault::invalidArguments, builder.problem);
  return std::move(builder.root);
}

std::optional<Json> Json::tryParse(std::string_view text) {
  if (std::optional<Json> value = parseWithLongStrings(text)) return value;
  JsonBuilder builder;
  if (!parseInto(builder, text, false)) return std::nullopt;
  return std::move(builder.root);
}

}  // namespace lockstep
