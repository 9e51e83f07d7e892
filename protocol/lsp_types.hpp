#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "base/files.hpp"
#include "protocol/json_reader.hpp"

namespace lockstep::protocol {

/// The path of a `file:` URI, however it is escaped. Nothing for another scheme or another host.
std::optional<Path> pathOfUri(std::string_view uri);
std::string uriOfPath(const Path& path);

/// These take any type with the members of LSP's `Position` or `Range`.
template <typename Position>
Position decodePosition(const JsonReader& input) {
  return {static_cast<size_t>(input["line"].integer(0)),
          static_cast<size_t>(input["character"].integer(0))};
}

template <typename Range>
Range decodeRange(const JsonReader& input) {
  using Position = decltype(Range::start);
  return {decodePosition<Position>(input["start"]), decodePosition<Position>(input["end"])};
}

template <typename Range>
Json encodeRange(const Range& range) {
  return {{"start", {{"line", range.start.line}, {"character", range.start.character}}},
          {"end", {{"line", range.end.line}, {"character", range.end.character}}}};
}

}  // namespace lockstep::protocol
