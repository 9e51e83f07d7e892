#pragma once

#include <chrono>
#include <map>
#include <string>

#include "server/editor/editor.hpp"
#include "server/remote/link.hpp"
#include "workspace/documents/documents.hpp"

namespace lockstep::remote {

/// The editor's side of a `RemoteEditor`: it reports the buffers to another process, and passes
/// that one's requests to the editor. It sends nothing until it is first asked.
class BufferLender {
 public:
  BufferLender(Link& link, editor::Editor& editor, const workspace::Documents& documents);
  BufferLender(const BufferLender&) = delete;
  BufferLender& operator=(const BufferLender&) = delete;
  ~BufferLender();

  /// Must hear of every event of the documents.
  void note(workspace::Documents::Event event, const workspace::Document& document);

 private:
  using Member = Task<Json> (BufferLender::*)(const JsonReader&, std::stop_token);

  Task<Json> answerAfterChanges(Member member, const JsonReader& params, std::stop_token stop);
  Task<Json> refresh(const JsonReader& params, std::stop_token stop);
  Task<Json> checkEdit(const JsonReader& params, std::stop_token stop);
  Task<Json> applyEdit(const JsonReader& params, std::stop_token stop);
  Task<Json> moved(const JsonReader& params, std::stop_token stop);
  Task<Json> save(const JsonReader& params, std::stop_token stop);
  Task<Json> reload(const JsonReader& params, std::stop_token stop);
  Task<Json> diagnostics(const JsonReader& params, std::stop_token stop);
  void sendSoon();
  void sendChanges();

  Link& link_;
  editor::Editor& editor_;
  const workspace::Documents& documents_;
  bool lending_ = false;
  bool showsWaiting_ = false;
  /// By URI.
  std::map<std::string, workspace::Document> sent_;
  /// The buffers with unsent changes, and whether a save is among them.
  std::map<std::string, bool> unsent_;
  /// Until then each change is sent by itself, since an edit is confirmed by the texts it leads to.
  std::chrono::steady_clock::time_point watchedUntil_;
  async::Timer sending_;
};

}  // namespace lockstep::remote
