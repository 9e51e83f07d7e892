#include "server/front/lsp/lsp_editor.hpp"

#include "base/failure.hpp"
#include "base/text.hpp"
#include "protocol/lsp_types.hpp"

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

}  // namespace

Task<editor::EditReply> LspEditor::applyEdit(std::vector<editor::BufferEdit> edits,
                                             std::string label, std::stop_token stop) {
  Json params = workspaceEditParams(edits, label);
  try {
    const Json reply = co_await peer_.request("workspace/applyEdit", std::move(params), stop);
    co_return editor::EditReply{reply["applied"].boolean(),
                                firstLine(reply["failureReason"].text(), editorWordsBytes)};
  } catch (const protocol::RpcError& error) {
    co_return editor::EditReply{false, firstLine(error.what(), editorWordsBytes)};
  }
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
