#include "server/front/lsp/document_sync.hpp"

#include "base/failure.hpp"
#include "protocol/lsp_types.hpp"
#include "server/api/host.hpp"
#include "server/front/lsp/initialize_params.hpp"
#include "server/front/lsp/unreadable_message.hpp"

namespace lockstep::lsp {
namespace {

constexpr int incrementalSync = 2;

const std::string& documentUri(const JsonReader& params) {
  return params["textDocument"]["uri"].text();
}

}  // namespace

workspace::Range decodeRange(const JsonReader& input) {
  return protocol::decodeRange<workspace::Range>(input);
}

DocumentSync::DocumentSync(protocol::Peer& peer, api::Host& host,
                           const JsonReader& initializeParams)
    : host_(host),
      editor_(peer, initializeParams.json()["capabilities"]["experimental"]["lockstep"]),
      saves_(host.documents()) {
  workspace::Documents& documents = host.documents();
  documents.setCounting(countingOf(initializeParams.json()));
  host.setEditor(&editor_);

  peer.onNotification("textDocument/didOpen",
                      [this](const JsonReader& params) { didOpen(params); });
  peer.onNotification("textDocument/didChange",
                      [this](const JsonReader& params) { didChange(params); });
  peer.onNotification("textDocument/didSave",
                      [this](const JsonReader& params) { saves_.saved(documentUri(params)); });
  peer.onNotification("textDocument/didClose", [this, &documents](const JsonReader& params) {
    saves_.forget(documentUri(params));
    documents.close(documentUri(params));
  });
  peer.onNotification("document/state", [&documents](const JsonReader& params) {
    documents.declare(params["uri"].text(), params["version"].integer(), params["dirty"].boolean());
  });
  peer.onUnreadable = [this](std::string_view message) { noteUnreadable(message); };
  peer.onRequest("document/digest", [this](const JsonReader& params, std::stop_token stop) {
    return digest(params, std::move(stop));
  });
}

Json DocumentSync::capabilities() const {
  return {{"positionEncoding", encodingName(host_.documents().counting().encoding)},
          {"textDocumentSync",
           {{"openClose", true}, {"change", incrementalSync}, {"save", {{"includeText", false}}}}}};
}

void DocumentSync::didOpen(const JsonReader& params) {
  const JsonReader document = params["textDocument"];
  // A buffer with no file, such as `untitled:`, is nothing that a tool could name.
  if (const std::optional<Path> path = protocol::pathOfUri(documentUri(params))) {
    host_.documents().open(documentUri(params), *path, document["version"].integer(),
                           document["text"].text());
  }
}

void DocumentSync::didChange(const JsonReader& params) {
  const std::string& uri = documentUri(params);
  workspace::Documents& documents = host_.documents();
  if (documents.findUri(uri) == nullptr && !protocol::pathOfUri(uri)) return;
  int64_t version = 0;
  std::vector<workspace::ContentChange> changes;
  try {
    version = params["textDocument"]["version"].integer();
    for (const JsonReader& change : params["contentChanges"].items()) {
      changes.push_back({.text = change["text"].text()});
      if (change["range"].present()) changes.back().range = decodeRange(change["range"]);
    }
  } catch (const Failure&) {
    documents.markOutOfSync(uri);
    throw;
  }
  saves_.beforeChange(uri);
  documents.change(uri, version, changes);
}

void DocumentSync::noteUnreadable(std::string_view message) {
  const UnreadableMessage unreadable(message);
  for (const workspace::Document& document : host_.documents().all()) {
    if (unreadable.mayHaveChanged(document.uri)) host_.documents().markOutOfSync(document.uri);
  }
}

Task<Json> DocumentSync::digest(const JsonReader& params, std::stop_token stop) {
  const std::optional<Path> path = protocol::pathOfUri(params["uri"].text());
  if (!path) params["uri"].reject("must be a file: URI");
  return host_.describeFile(*path, std::move(stop));
}

}  // namespace lockstep::lsp
