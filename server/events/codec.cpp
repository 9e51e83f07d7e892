#include "server/events/codec.hpp"

#include "protocol/lsp_types.hpp"

namespace lockstep::events {

namespace detail {

Json encodeRange(const workspace::Range& range) { return protocol::encodeRange(range); }

workspace::Range decodeRange(const Json& json) {
  const auto position = [](const Json& at) {
    return workspace::Position{decode<size_t>(at["line"]), decode<size_t>(at["character"])};
  };
  return {position(json["start"]), position(json["end"])};
}

std::string decodeText(const Json& json) {
  const std::optional<LargeString> large = LargeString::in(json);
  return large ? large->placeholder() : json.text();
}

}  // namespace detail

}  // namespace lockstep::events
