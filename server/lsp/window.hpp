#pragma once

#include <string_view>

#include "base/text.hpp"
#include "protocol/peer.hpp"

namespace lockstep::lsp {

enum class MessageType { error = 1, warning = 2, info = 3 };

/// Terminal editors print a message as it is, so it is made printable here.
inline Json messageParams(MessageType type, std::string_view message) {
  return {{"type", static_cast<int>(type)}, {"message", printable(message)}};
}

inline void showMessage(protocol::Peer& peer, MessageType type, std::string_view message) {
  peer.notify("window/showMessage", messageParams(type, message));
}

inline void logMessage(protocol::Peer& peer, MessageType type, std::string_view message) {
  peer.notify("window/logMessage", messageParams(type, message));
}

}  // namespace lockstep::lsp
