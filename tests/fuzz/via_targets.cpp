// What a server on another machine sends, and the flags that say how to reach it.

#include "base/async/loop.hpp"
#include "base/shell_word.hpp"
#include "protocol/lsp_types.hpp"
#include "server/far/install.hpp"
#include "server/far/packet.hpp"
#include "server/via/crossing.hpp"
#include "server/via/followed_sessions.hpp"
#include "tests/fuzz/targets.hpp"

namespace lockstep::fuzz {
namespace {

void requireLocalUris(const Json& value, const Path& root) {
  for (const Json& item : value.items()) requireLocalUris(item, root);
  for (const char* name : {"uri", "oldUri", "newUri"}) {
    if (value[name].isNull()) continue;
    const std::optional<Path> path = protocol::pathOfUri(value[name].text());
    require(path && isWithin(path->lexically_normal(), root));
  }
  for (const char* name : {"edit", "documentChanges", "textDocument"}) {
    if (value.contains(name)) requireLocalUris(value[name], root);
  }
}

void crossToEditor(const Json& message) {
  const Path root = "/nonexistent/here";
  via::RootMap map({{root, "/there"}});
  map.addRoot(root);
  map.share("file:///nonexistent/here/open");
  const std::string& method = message["method"].text();
  Json result = message["result"];
  accepts([&] { via::resultToEditor(map, method, result); });
  requireLocalUris(via::requestToEditor(map, method, message["params"]), root);
}

/// Then the connection is lost.
Task<Json> nextPage(const Json::Array* pages, size_t* next) {
  if (*next == pages->size()) throw Cancelled();
  const Json& page = (*pages)[(*next)++];
  if (page.contains("error")) throw Failure(Fault::ioError, page["error"].text());
  co_return page;
}

/// `before` has what one server sent, and `pages` the next one's answers to `session/attach`.
void followSessions(const Json& story) {
  if (story["before"].items().empty()) return;
  bool replaying = false;
  std::map<std::string, int64_t> replayedTo;
  via::FollowedSessions sessions([&](std::string_view method, const Json& params) {
    if (!replaying || method != "session/event") return;
    const int64_t seq = params["event"]["seq"].integer();
    require(std::exchange(replayedTo[params["sessionId"].text()], seq) < seq);
  });
  for (const Json& message : story["before"].items()) {
    if (message.contains("result")) {
      sessions.noteAnswer(message["method"].text(), message["params"], message["result"]);
    } else {
      sessions.take(message["method"].text(), message["params"]);
    }
  }
  replaying = true;
  size_t next = 0;
  async::run(sessions.catchUp([&](const std::string& /*method*/, const Json& /*params*/) {
    return nextPage(&story["pages"].items(), &next);
  }));
}

}  // namespace

void farSide(std::string_view input) {
  accepts([&] {
    const std::optional<far::Packet> packet = far::Packet::parse(input);
    if (!packet) return;
    const std::string encoded = packet->encode();
    const far::Packet again = far::Packet::parse(encoded).value();
    require(again.number == packet->number && again.bytes == packet->bytes);
  });
  accepts([&] {
    if (input.empty() || input.size() > 1000) return;
    require(far::splitCommand(asShellWord(input)) == std::vector{std::string(input)});
    far::splitCommand(input);
  });
  accepts([&] { require(via::FolderPair::parse(input).local.is_absolute()); });
  far::machineOfProgram(input);
  const Json message = Json::parse(input);
  accepts([&] { followSessions(message); });
  crossToEditor(message);
}

}  // namespace lockstep::fuzz
