#include "server/via/open_documents.hpp"

#include "base/failure.hpp"
#include "protocol/lsp_types.hpp"
#include "server/front/lsp/unreadable_message.hpp"
#include "workspace/documents/buffer_text.hpp"

namespace lockstep::via {
namespace {

Json documentNamed(const std::string& uri) { return {{"textDocument", {{"uri", uri}}}}; }

/// For one of those, the disk is not looked at: it may be mounted over the same slow network.
bool isKeystroke(const Json& params) {
  constexpr size_t longestCharacter = 4;
  const Json& changes = params["contentChanges"];
  return changes.items().size() == 1 && changes.item(0).contains("range") &&
         changes.item(0)["text"].text().size() <= longestCharacter;
}

}  // namespace

bool OpenDocuments::take(std::string_view method, Json& params) {
  const bool declares = method == "document/state";
  if (!declares && method != "textDocument/didOpen" && method != "textDocument/didChange" &&
      method != "textDocument/didSave" && method != "textDocument/didClose") {
    return false;
  }
  const JsonReader given(params, "params");
  const JsonReader named = declares ? given : given["textDocument"];
  const std::string uri = named["uri"].text();
  if (method.ends_with("didOpen")) {
    if (!protocol::pathOfUri(uri)) return true;
    Document opened{RootMap::realPathOf(uri),
                    workspace::textOfBuffer(named["text"].text(), counting_),
                    named["version"].integer()};
    send(uri, byUri_.insert_or_assign(uri, std::move(opened)).first->second);
    return true;
  }
  const auto found = byUri_.find(uri);
  if (found == byUri_.end()) return true;
  Document& document = found->second;
  if (method.ends_with("didChange")) {
    // An editor reloads a file that the far side has replaced with a link to any other.
    if (!isKeystroke(params) && map_.holds(document.real) && !map_.covers(uri)) {
      withdraw(uri);
      onWithdrawn(document.real);
      byUri_.erase(found);
      return true;
    }
    change(document, given);
  } else if (!declares) {
    // A new server could not tell a saved buffer from an unsaved one, once its file has changed.
    document.dirty = false;
  } else if (given["version"].integer() == document.version) {
    document.dirty = given["dirty"].boolean();
  }
  if (const std::string* farUri = map_.sharedAs(uri)) {
    (declares ? params : params.edit("textDocument")).set("uri", *farUri);
    notify_(method, std::move(params));
  }
  if (method.ends_with("didClose")) {
    map_.unshare(uri);
    byUri_.erase(found);
  }
  return true;
}

void OpenDocuments::change(Document& document, const JsonReader& params) const {
  document.dirty.reset();
  try {
    document.version = params["textDocument"]["version"].integer();
    for (const JsonReader& one : params["contentChanges"].items()) {
      if (one["range"].present()) {
        document.text = document.text.edited(
            {protocol::decodeRange<workspace::Range>(one["range"]), one["text"].text()});
      } else {
        document.text = workspace::textOfBuffer(one["text"].text(), counting_);
        document.outOfSync = false;
      }
    }
  } catch (const Failure&) {
    // The far server gets the same change, and reports it.
    document.outOfSync = true;
  }
}

void OpenDocuments::noteUnreadable(std::string_view message) {
  const lsp::UnreadableMessage unreadable(message);
  for (auto& [uri, document] : byUri_) {
    if (!unreadable.mayHaveChanged(uri)) continue;
    document.outOfSync = true;
    if (const std::string* farUri = map_.sharedAs(uri)) sendOutOfSync(*farUri);
  }
}

void OpenDocuments::send(const std::string& uri, const Document& document) {
  if (!map_.holds(document.real)) return;
  const std::string* before = map_.sharedAs(uri);
  const std::optional<std::string> farUri = before != nullptr ? *before : map_.share(uri);
  if (!farUri) return;
  Json params = documentNamed(*farUri);
  params.edit("textDocument")
      .set("version", document.version)
      .set("text", document.text.toString());
  notify_("textDocument/didOpen", std::move(params));
  if (document.dirty) {
    notify_("document/state",
            {{"uri", *farUri}, {"version", document.version}, {"dirty", *document.dirty}});
  }
  if (document.outOfSync) sendOutOfSync(*farUri);
}

void OpenDocuments::withdraw(const std::string& uri) {
  if (const std::string* farUri = map_.sharedAs(uri))
    notify_("textDocument/didClose", documentNamed(*farUri));
  map_.unshare(uri);
}

/// A change that cannot be read makes the server refuse to edit the buffer.
void OpenDocuments::sendOutOfSync(const std::string& farUri) {
  notify_("textDocument/didChange", documentNamed(farUri));
}

void OpenDocuments::sendAll() {
  for (const auto& entry : byUri_) map_.unshare(entry.first);
  for (const auto& [uri, document] : byUri_) send(uri, document);
}

void OpenDocuments::reshare() {
  for (const auto& [uri, document] : byUri_) {
    if (map_.sharedAs(uri) == nullptr) {
      send(uri, document);
    } else if (!map_.covers(uri)) {
      withdraw(uri);
    }
  }
}

}  // namespace lockstep::via
