#pragma once

#include "protocol/peer.hpp"
#include "server/editor/language_servers.hpp"

namespace lockstep::lsp {

/// Reaches the editor's language servers by the `editor/*` requests that the client has listed.
class LspLanguageServers : public editor::LanguageServers {
 public:
  /// `capability` is the client's `experimental.lockstep`.
  LspLanguageServers(protocol::Peer& peer, const Json& capability);

  bool relays(Question question) const final;
  bool attached() const final { return attached_; }
  Task<std::vector<editor::Symbol>> symbols(std::string query, std::optional<std::string> uri,
                                            std::stop_token stop) final;
  Task<std::vector<editor::Location>> locations(Question question, std::string uri,
                                                workspace::Position position,
                                                std::stop_token stop) final;
  Task<std::vector<editor::FileEdits>> proposeRename(std::string uri, workspace::Position position,
                                                     std::string newName,
                                                     std::stop_token stop) final;

 private:
  Task<Json> ask(Question question, Json params, std::stop_token stop);

  protocol::Peer& client_;
  std::vector<std::string> listed_;
  bool attached_ = false;
};

}  // namespace lockstep::lsp
