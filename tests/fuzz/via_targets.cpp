// What a server on another machine sends, and the flags that say how to reach it.

#include "protocol/lsp_types.hpp"
#include "server/far/install.hpp"
#include "server/far/packet.hpp"
#include "server/via/crossing.hpp"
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
    require(far::splitCommand(far::shellQuoted(input)) == std::vector{std::string(input)});
    far::splitCommand(input);
  });
  accepts([&] { require(via::FolderPair::parse(input).local.is_absolute()); });
  far::machineOfProgram(input);
  crossToEditor(Json::parse(input));
}

}  // namespace lockstep::fuzz
