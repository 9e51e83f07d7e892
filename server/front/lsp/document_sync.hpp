#pragma once

#include "protocol/peer.hpp"
#include "server/api/host.hpp"
#include "server/front/lsp/lsp_editor.hpp"
#include "workspace/documents/save_order.hpp"

namespace lockstep::lsp {

workspace::Range decodeRange(const JsonReader& input);

/// Connects an editor's buffers to the host: handles `textDocument/did*`, `document/state` and
/// `document/digest`, and is the host's editor. The peer and the host must outlive it, and it must
/// live until the peer has finished and the host has shut down.
class DocumentSync {
 public:
  DocumentSync(protocol::Peer& peer, api::Host& host, const JsonReader& initializeParams);
  DocumentSync(const DocumentSync&) = delete;
  DocumentSync& operator=(const DocumentSync&) = delete;
  ~DocumentSync() = default;

  bool native() const { return editor_.native(); }
  /// `positionEncoding` and `textDocumentSync`.
  Json capabilities() const;

 private:
  void didOpen(const JsonReader& params);
  void didChange(const JsonReader& params);
  void noteUnreadable(std::string_view message);
  Task<Json> digest(const JsonReader& params, std::stop_token stop);

  api::Host& host_;
  LspEditor editor_;
  workspace::SaveOrder saves_;
};

}  // namespace lockstep::lsp
