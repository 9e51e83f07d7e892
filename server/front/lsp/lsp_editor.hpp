#pragma once

#include "protocol/peer.hpp"
#include "server/front/lsp/lsp_language_servers.hpp"

namespace lockstep::lsp {

/// The editor at the other end of an LSP connection.
class LspEditor final : public editor::Editor, public LspLanguageServers {
 public:
  /// `capability` is the client's `experimental.lockstep`, which a plain client lacks.
  LspEditor(protocol::Peer& peer, const Json& capability);

  bool native() const override { return native_; }
  bool holdsEdits() const override { return answers("editor/checkEdit"); }
  Task<std::optional<std::string>> checkEdit(const editor::EditRequest& request,
                                             std::stop_token stop) override;
  void showWaiting(const std::optional<std::string>& reason) override;
  Task<editor::EditReply> applyEdit(const editor::EditRequest& request,
                                    std::stop_token stop) override;
  Task<> moved(std::string uri, Path from, Path to, std::stop_token stop) override;
  Task<bool> save(std::string uri, int64_t version, std::stop_token stop) override;
  Task<> reload(std::string uri, int64_t version, std::stop_token stop) override;
  Task<std::vector<editor::Diagnostic>> diagnostics(std::optional<std::string> uri,
                                                    std::chrono::milliseconds wait,
                                                    std::stop_token stop) override;

 private:
  /// A client is asked nothing beyond the first release's requests unless it has listed it.
  bool answers(std::string_view method) const;
  Json editParams(const editor::EditRequest& request) const;

  protocol::Peer& peer_;
  bool native_;
  Json requests_;
};

}  // namespace lockstep::lsp
