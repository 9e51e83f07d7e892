#include "server/front/lsp/window.hpp"

#include <fmt/format.h>

#include "protocol/lsp_types.hpp"

namespace lockstep::lsp {

MessageType typeOfLevel(events::Level level) {
  if (level == events::Level::info) return MessageType::info;
  return level == events::Level::warning ? MessageType::warning : MessageType::error;
}

void showUndone(protocol::Peer& peer, const Json& result) {
  const std::vector<std::string> listed = JsonReader(result)["listed"].optionalTexts();
  std::string message = listed.empty()
                            ? "Nothing was undone."
                            : fmt::format("Undid the changes to {}.", join(listed, ", "));
  for (const auto& [path, reason] : result["reasons"].members()) {
    message += fmt::format(" {} was left alone: {}", path, reason.text());
  }
  showMessage(peer, result["conflicts"].items().empty() ? MessageType::info : MessageType::warning,
              message);
}

Json commandOf(std::string_view title, std::string_view name, Json argument) {
  Json arguments = Json::array();
  if (!argument.isNull()) arguments.push(std::move(argument));
  return {{"title", "Lockstep: " + printable(firstLine(title, actionTitleBytes))},
          {"command", name},
          {"arguments", std::move(arguments)}};
}

std::string answerableName(const std::string& id, const Path& like) {
  if (like.has_extension()) return id + like.extension().native();
  return like.has_filename() ? (id / like.filename()).native() : id + ".txt";
}

Task<bool> showDocument(protocol::Peer& peer, Path file, std::string text, std::stop_token stop) {
  try {
    writePrivateFile(file, printable(text), Durability::cached);
    Json params{{"uri", protocol::uriOfPath(file)}, {"takeFocus", false}};
    const Json shown = co_await peer.request("window/showDocument", std::move(params), stop);
    co_return shown["success"].boolean();
  } catch (const std::runtime_error&) {
    co_return false;
  }
}

}  // namespace lockstep::lsp
