#include "server/front/lsp/lsp_editor.hpp"

#include <algorithm>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "protocol/lsp_types.hpp"
#include "workspace/paths/roots.hpp"

namespace lockstep::lsp {
namespace {

constexpr size_t editorWordsBytes = 200;

Json versionedDocument(const std::string& uri, int64_t version) {
  return {{"uri", uri}, {"version", version}};
}

Json workspaceEditParams(const std::vector<editor::BufferEdit>& buffers, const std::string& label) {
  Json changes = Json::array();
  for (const editor::BufferEdit& buffer : buffers) {
    Json textEdits = Json::array();
    for (const workspace::TextEdit& edit : buffer.edits) {
      textEdits.push({{"range", protocol::encodeRange(edit.range)}, {"newText", edit.text}});
    }
    changes.push({{"textDocument", versionedDocument(buffer.uri, buffer.version)},
                  {"edits", std::move(textEdits)}});
  }
  return {{"label", label}, {"edit", {{"documentChanges", std::move(changes)}}}};
}

std::vector<editor::Diagnostic> decodeDiagnostics(const Json& reply) {
  std::vector<editor::Diagnostic> diagnostics;
  for (const JsonReader& item : JsonReader(reply)["diagnostics"].optionalItems()) {
    std::optional<Path> path = protocol::pathOfUri(item["uri"].text());
    if (!path) continue;
    diagnostics.push_back({std::move(*path), protocol::decodeRange<workspace::Range>(item["range"]),
                           static_cast<int>(item["severity"].optionalInteger(1, 4).value_or(1)),
                           item["message"].text()});
  }
  return diagnostics;
}

/// The editor may know the workspace by a name that goes through a link, and should keep to it.
std::string uriAfterMove(const std::string& uri, const Path& from, const Path& to) {
  const Path folder = protocol::pathOfUri(uri).value_or(from).parent_path();
  const Path alike = (folder / to.lexically_relative(from.parent_path())).lexically_normal();
  return protocol::uriOfPath(workspace::realPath(alike) == to ? alike : to);
}

}  // namespace

LspEditor::LspEditor(protocol::Peer& peer, const Json& capability)
    : LspLanguageServers(peer, capability),
      peer_(peer),
      native_(capability["version"].integer() >= 1),
      requests_(capability["requests"]) {}

bool LspEditor::answers(std::string_view method) const {
  return native_ && std::ranges::any_of(requests_.items(), [&](const Json& listed) {
           return listed.text() == method;
         });
}

Json LspEditor::editParams(const editor::EditRequest& request) const {
  Json params = workspaceEditParams(request.edits, request.label);
  if (holdsEdits()) params.set("waitedMs", request.waited.count());
  return params;
}

Task<std::optional<std::string>> LspEditor::checkEdit(const editor::EditRequest& request,
                                                      std::stop_token stop) {
  Json params = editParams(request);
  try {
    const Json reply = co_await peer_.request("editor/checkEdit", std::move(params), stop);
    if (!reply["busy"].isString()) co_return std::nullopt;
    co_return firstLine(reply["busy"].text(), editorWordsBytes);
  } catch (const protocol::RpcError&) {
    co_return std::nullopt;  // The editor judges again when it is asked to apply the edit.
  }
}

void LspEditor::showWaiting(const std::optional<std::string>& reason) {
  Json params = Json::object();
  params.setIfPresent("reason", reason);
  peer_.notify("editor/waiting", std::move(params));
}

Task<editor::EditReply> LspEditor::applyEdit(const editor::EditRequest& request,
                                             std::stop_token stop) {
  Json params = editParams(request);
  try {
    const Json reply = co_await peer_.request("workspace/applyEdit", std::move(params), stop);
    const bool busy = holdsEdits() && reply["busy"].isString();
    co_return editor::EditReply{
        reply["applied"].boolean(),
        firstLine(reply[busy ? "busy" : "failureReason"].text(), editorWordsBytes), busy};
  } catch (const protocol::RpcError& error) {
    co_return editor::EditReply{false, firstLine(error.what(), editorWordsBytes)};
  }
}

Task<> LspEditor::moved(std::string uri, Path from, Path to, std::stop_token stop) {
  if (!answers("document/moved")) co_return;
  Json params{{"oldUri", uri}, {"newUri", uriAfterMove(uri, from, to)}};
  co_await peer_.request("document/moved", std::move(params), stop);
}

Task<bool> LspEditor::save(std::string uri, int64_t version, std::stop_token stop) {
  const Json reply = co_await peer_.request("document/save", versionedDocument(uri, version), stop);
  co_return reply["saved"].boolean();
}

Task<> LspEditor::reload(std::string uri, int64_t version, std::stop_token stop) {
  co_await peer_.request("document/reload", versionedDocument(uri, version), stop);
}

Task<std::vector<editor::Diagnostic>> LspEditor::diagnostics(std::optional<std::string> uri,
                                                             std::chrono::milliseconds wait,
                                                             std::stop_token stop) {
  Json params = Json::object();
  params.setIfPresent("uri", uri);
  if (wait.count() > 0) params.set("waitMs", wait.count());
  const Json reply = co_await peer_.request("editor/diagnostics", std::move(params), stop);
  co_return decodeDiagnostics(reply);
}

}  // namespace lockstep::lsp
