#pragma once

#include <stop_token>
#include <string>
#include <string_view>

#include "base/files.hpp"
#include "base/text.hpp"
#include "protocol/peer.hpp"
#include "server/events/session.hpp"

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

MessageType typeOfLevel(events::Level level);
/// Tells the result of `session/undo`.
void showUndone(protocol::Peer& peer, const Json& result);

inline constexpr size_t actionTitleBytes = 70;

/// An LSP `Command`, for the editor's menu of code actions.
Json commandOf(std::string_view title, std::string_view name, Json argument = {});

/// A name for a file that is shown, which ends as that of the user's file `like` does. An editor
/// attaches its servers by a file's name, and only so offers Lockstep's code actions there.
std::string answerableName(const std::string& id, const Path& like);

/// Writes `text` to `file` for the editor to open. Returns whether it did.
Task<bool> showDocument(protocol::Peer& peer, Path file, std::string text, std::stop_token stop);

}  // namespace lockstep::lsp
