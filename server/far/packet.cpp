#include "server/far/packet.hpp"

#include <fmt/format.h>

#include <charconv>

#include "base/failure.hpp"

namespace lockstep::far {

std::optional<Packet> Packet::parse(std::string_view frame) {
  if (!frame.starts_with('!')) return std::nullopt;
  if (frame.size() > 2 && std::string_view("bsodrc").find(frame[1]) != std::string_view::npos) {
    Packet packet{static_cast<Kind>(frame[1])};
    const char* end = frame.data() + frame.size();
    const auto [rest, error] = std::from_chars(frame.data() + 2, end, packet.number);
    if (error == std::errc() && rest != end && *rest == ' ') {
      packet.bytes = std::string_view(rest + 1, end);
      return packet;
    }
  }
  throw Failure(Fault::invalidArguments, "The other side sent a packet that cannot be read.");
}

std::string Packet::encode() const {
  return fmt::format("!{}{} {}", static_cast<char>(kind), number, bytes);
}

}  // namespace lockstep::far
