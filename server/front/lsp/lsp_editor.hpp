#pragma once

#include "protocol/peer.hpp"
#include "server/editor/editor.hpp"

namespace lockstep::lsp {

/// The editor at the other end of an LSP connection.
class LspEditor final : public editor::Editor {
 public:
  LspEditor(protocol::Peer& peer, bool native) : peer_(peer), native_(native) {}

  bool native() const override { return native_; }
  Task<editor::EditReply> applyEdit(std::vector<editor::BufferEdit> edits, std::string label,
                                    std::stop_token stop) override;
  Task<bool> save(std::string uri, int64_t version, std::stop_token stop) override;
  Task<> reload(std::string uri, int64_t version, std::stop_token stop) override;
  Task<std::vector<editor::Diagnostic>> diagnostics(std::optional<std::string> uri,
                                                    std::chrono::milliseconds wait,
                                                    std::stop_token stop) override;

 private:
  protocol::Peer& peer_;
  bool native_;
};

}  // namespace lockstep::lsp
