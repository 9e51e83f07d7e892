#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "protocol/peer.hpp"
#include "server/api/host.hpp"

namespace lockstep::acp {

/// The buffers of an ACP client that offers `fs/read_text_file`. It reports no changes and has no
/// versioned write, so its text is fetched before each use and once more just before each write.
class ClientEditor final : public editor::Editor {
 public:
  ClientEditor(protocol::Peer& peer, api::Host& host, bool reads, bool writes)
      : peer_(peer), host_(host), reads_(reads), writes_(writes) {}

  /// ACP's file requests must name a session.
  void speakFor(const std::string& sessionId) { sessionId_ = sessionId; }

  /// Whether the client gives the text of its buffers.
  bool reads() const { return reads_; }

  bool native() const override { return false; }
  Task<> refresh(std::vector<Path> paths, std::stop_token stop) override;
  Task<editor::EditReply> applyEdit(const editor::EditRequest& request,
                                    std::stop_token stop) override;
  Task<bool> save(std::string uri, int64_t version, std::stop_token stop) override;
  Task<> reload(std::string uri, int64_t version, std::stop_token stop) override;
  Task<std::vector<editor::Diagnostic>> diagnostics(std::optional<std::string> uri,
                                                    std::chrono::milliseconds wait,
                                                    std::stop_token stop) override;

 private:
  /// Nothing if the client has no text for it.
  Task<std::optional<std::string>> fetch(Path path, std::stop_token stop);
  void adopt(const Path& path, const std::optional<std::string>& text);

  protocol::Peer& peer_;
  api::Host& host_;
  bool reads_;
  bool writes_;
  std::string sessionId_;
  int64_t lastVersion_ = 0;
  /// Each file's modification time when its text was last taken.
  std::map<Path, std::filesystem::file_time_type> adoptedAt_;
};

}  // namespace lockstep::acp
