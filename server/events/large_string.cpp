#include "server/events/large_string.hpp"

#include <fmt/format.h>

namespace lockstep::events {

namespace {

size_t textBytesIn(const Json& value) {
  size_t bytes = value.text().size();
  for (const Json& item : value.items()) bytes += textBytesIn(item);
  for (const Json::Member& member : value.members()) bytes += textBytesIn(member.value);
  return bytes;
}

}  // namespace

std::optional<LargeString> LargeString::in(const Json& value) {
  if (value.members().size() != 2 || !value.contains("$blob")) return std::nullopt;
  return LargeString{value["$blob"].text(), static_cast<size_t>(value["size"].integer())};
}

bool LargeString::mayBeIn(std::string_view encoded) {
  return encoded.find(R"("$blob")") != std::string_view::npos;
}

Json LargeString::toJson() const { return {{"$blob", digest}, {"size", size}}; }

std::string LargeString::placeholder() const {
  return fmt::format("[{} bytes, kept beside the log as {}]", size, digest);
}

bool isLarge(const Json& value) { return textBytesIn(value) > LargeString::longestInline; }

}  // namespace lockstep::events
