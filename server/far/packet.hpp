#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace lockstep::far {

/// A frame of a link that is no JSON-RPC message: `!`, the kind, the number, a space and the bytes.
struct Packet {
  enum class Kind : char {
    /// `number` is how many milliseconds the sender wants between the other side's.
    beat = 'b',
    /// The bytes are what `config::Lent` reads.
    settings = 's',
    /// In the rest, `number` names a tunnel.
    open = 'o',
    data = 'd',
    /// Another `Tunnels::creditBytes` have been passed on.
    credit = 'r',
    close = 'c',
  };

  Kind kind = Kind::beat;
  uint32_t number = 0;
  std::string_view bytes;

  /// Nothing if the frame is a message. Throws `invalidArguments` if it is a broken packet.
  static std::optional<Packet> parse(std::string_view frame);
  std::string encode() const;
};

}  // namespace lockstep::far
