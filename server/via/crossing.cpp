#include "server/via/crossing.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <initializer_list>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "protocol/only_members.hpp"

namespace lockstep::via {
namespace {

using Names = std::initializer_list<std::string_view>;
using UriMapping = std::function<std::optional<std::string>(const std::string&)>;

bool isAmong(std::string_view name, Names names) { return std::ranges::count(names, name) > 0; }

[[noreturn]] void rejectUri(const std::string& uri) {
  throw Failure(
      Fault::outsideWorkspace,
      fmt::format("{} is outside the folders that the two machines share, or may hold secrets.",
                  firstLine(uri, 300)));
}

/// Returns a URI that has no counterpart, unless a list inside could leave its item out.
std::optional<std::string> mapMembers(Json& value, const UriMapping& mapping, size_t& leftOut) {
  if (value.isArray()) {
    Json::Array kept;
    for (Json& item : value.editItems()) {
      if (!mapMembers(item, mapping, leftOut)) kept.push_back(std::move(item));
    }
    leftOut += value.items().size() - kept.size();
    value = std::move(kept);
  }
  if (!value.isObject()) return std::nullopt;
  for (auto& [name, member] : value.editMembers()) {
    if (isAmong(name, {"event", "derived", "inputSchema"}) || member.isNull()) continue;
    if (isAmong(name, {"uri", "oldUri", "newUri"})) {
      std::optional<std::string> mapped = mapping(member.text());
      if (!mapped) return member.text();
      member = std::move(*mapped);
    } else if (auto unmapped = mapMembers(member, mapping, leftOut)) {
      return unmapped;
    }
  }
  return std::nullopt;
}

size_t mapAll(Json& value, const UriMapping& mapping) {
  size_t leftOut = 0;
  if (const auto unmapped = mapMembers(value, mapping, leftOut)) rejectUri(*unmapped);
  return leftOut;
}

/// A prompt's context can be other things than files, such as `mcp:SERVER:URI`.
bool isOtherContext(std::string_view method, const std::string& uri) {
  return isAmong(method, {"session/prompt", "context/complete", "session/rewind"}) &&
         !asciiLower(uri).starts_with("file:");
}

std::string openDocument(const RootMap& map, const Json& uri) {
  const std::string* local = map.sharedFrom(uri.text());
  // The file may have been replaced with a link since it was opened.
  if (local == nullptr || !map.covers(*local)) {
    throw Failure(Fault::outsideWorkspace, fmt::format("{} is no open document of the workspace.",
                                                       firstLine(uri.text(), 300)));
  }
  return *local;
}

/// Only versioned changes to open text. An editor would also create, rename and delete files.
Json editOfOpenDocuments(const RootMap& map, const Json& edit) {
  Json changes = Json::array();
  for (const Json& change : edit["documentChanges"].items()) {
    const Json& document = change["textDocument"];
    Json edits = Json::array();
    for (const Json& one : change["edits"].items())
      edits.push(onlyMembers(one, {"range", "newText"}));
    changes.push({{"textDocument",
                   {{"uri", openDocument(map, document["uri"])},
                    {"version", document["version"].integer(-1)}}},
                  {"edits", std::move(edits)}});
  }
  if (changes.items().empty())
    throw Failure(Fault::denied, "Only `documentChanges` may be sent to the editor.");
  return Json::object().set("documentChanges", std::move(changes));
}

bool isOwnCommand(const Json& name) { return matchesWildcard("lockstep.*", name.text()); }

/// An action could otherwise carry an edit of any file, or run any command of the editor.
Json ownActions(const Json& actions) {
  Json kept = Json::array();
  for (const Json& action : actions.items()) {
    const bool literal = action["command"].isObject();
    const Json command =
        onlyMembers(literal ? action["command"] : action, {"title", "command", "arguments"});
    if (!isOwnCommand(command["command"])) continue;
    kept.push(literal ? onlyMembers(action, {"title", "kind"}).set("command", command) : command);
  }
  return kept;
}

/// With others, the editor would ask the far side to format its files, say.
Json ownCapabilities(const Json& given) {
  Json kept = onlyMembers(given, {"positionEncoding", "experimental", "codeActionProvider"});
  kept.set("textDocumentSync",
           onlyMembers(given["textDocumentSync"], {"openClose", "change", "save"}));
  kept.set("workspace", onlyMembers(given["workspace"], {"workspaceFolders"}));
  for (const Json& command : given["executeCommandProvider"]["commands"].items()) {
    if (isOwnCommand(command)) kept.edit("executeCommandProvider").edit("commands").push(command);
  }
  return kept;
}

/// Terminal editors print a message as it is.
void makeMessagePrintable(Json& params) {
  params.set("message", printable(params["message"].text()));
}

}  // namespace

size_t requestToFar(const RootMap& map, std::string_view method, Json& params) {
  if (method == "tool/call") return 0;
  return mapAll(params, [&](const std::string& uri) {
    return isOtherContext(method, uri) ? uri : map.toFar(uri);
  });
}

void resultToEditor(const RootMap& map, std::string_view method, Json& result) {
  if (method == "tool/call") return;
  if (method == "textDocument/codeAction") result = ownActions(result);
  if (method == "initialize") {
    result = onlyMembers(result, {"serverInfo"})
                 .set("capabilities", ownCapabilities(result["capabilities"]));
  }
  // Its keys are paths, and a file may be called "uri".
  Json reasons = result["reasons"];
  if (!reasons.isNull()) result.set("reasons", nullptr);
  mapAll(result, [&](const std::string& uri) {
    return isOtherContext(method, uri) ? uri : map.toLocal(uri);
  });
  if (!reasons.isNull()) result.set("reasons", std::move(reasons));
}

Json requestToEditor(const RootMap& map, std::string_view method, const Json& params) {
  if (isAmong(method, {"workspace/applyEdit", "editor/checkEdit"}))
    return onlyMembers(params, {"label", "waitedMs"})
        .set("edit", editOfOpenDocuments(map, params["edit"]));
  if (isAmong(method, {"document/save", "document/reload"}))
    return onlyMembers(params, {"version"}).set("uri", openDocument(map, params["uri"]));
  Json known;
  if (method == "document/moved") {
    openDocument(map, params["oldUri"]);
    known = onlyMembers(params, {"oldUri", "newUri"});
  } else if (isAmong(method, {"editor/diagnostics", "editor/symbols", "editor/definition",
                              "editor/references", "editor/rename"})) {
    known = onlyMembers(params, {"uri", "waitMs", "query", "position", "newName"});
  } else if (method == "window/showDocument") {
    known = onlyMembers(params, {"uri", "takeFocus"});
  } else if (method == "window/workDoneProgress/create") {
    known = onlyMembers(params, {"token"});
  } else if (method == "window/showMessageRequest") {
    known = onlyMembers(params, {"type", "message", "actions"});
    makeMessagePrintable(known);
  } else {
    throw Failure(Fault::denied, fmt::format("A server on another machine may not send {}.",
                                             firstLine(method, 80)));
  }
  mapAll(known, [&](const std::string& uri) { return map.toOpen(uri); });
  return known;
}

void resultToFar(const RootMap& map, std::string_view method, Json& result) {
  const size_t leftOut = mapAll(result, [&](const std::string& uri) { return map.toFar(uri); });
  if (leftOut > 0 && method == "editor/rename") {
    throw Failure(Fault::outsideWorkspace, "The rename would change files outside the workspace.");
  }
}

bool admitNotification(std::string_view method, Json& params) {
  if (isAmong(method, {"window/showMessage", "window/logMessage"})) {
    makeMessagePrintable(params);
    return true;
  }
  if (method == "$/progress") {
    // It can also carry a part of a request's result, which would escape `resultToEditor`.
    Json value =
        onlyMembers(params["value"], {"kind", "title", "message", "cancellable", "percentage"});
    params = onlyMembers(params, {"token"}).set("value", std::move(value));
    return true;
  }
  return isAmong(method, {"session/event", "session/delta", "session/failed", "session/state",
                          "marks/changed", "editor/waiting"});
}

Json initializeParamsForFar(const RootMap& map, const Json& params) {
  Json sent = onlyMembers(params, {"clientInfo", "capabilities"});
  for (const std::string& uri : map.farRootUris())
    sent.edit("workspaceFolders").push({{"uri", uri}, {"name", ""}});
  return sent;
}

}  // namespace lockstep::via
