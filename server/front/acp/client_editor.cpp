#include "server/front/acp/client_editor.hpp"

#include <fmt/format.h>

#include "base/async/sync.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"
#include "protocol/lsp_types.hpp"

namespace lockstep::acp {
namespace {

constexpr int resourceNotFound = -32002;

/// A client would hand back garbled text for any other file, which would pass for unsaved changes.
bool isTextForClient(const Path& path) {
  constexpr uintmax_t largestBytes = uintmax_t{16} << 20;
  std::error_code missing;
  const auto status = std::filesystem::symlink_status(path, missing);
  if (missing) return true;
  if (!is_regular_file(status) || std::filesystem::file_size(path, missing) > largestBytes)
    return false;
  const std::string bytes = readFileIfPresent(path).value_or("");
  return isValidUtf8(bytes) && bytes.find('\0') == std::string::npos;
}

}  // namespace

Task<std::optional<std::string>> ClientEditor::fetch(Path path, std::stop_token stop) {
  const async::Deadline deadline(stop, host_.settings().editorTimeout);
  Json params{{"sessionId", sessionId_}, {"path", path.string()}};
  try {
    const Json reply =
        co_await peer_.request("fs/read_text_file", std::move(params), deadline.token());
    if (!reply["content"].isString()) co_return std::nullopt;
    co_return reply["content"].text();
  } catch (const protocol::RpcError& error) {
    // Once it is known to have unsaved changes, a fault must not let a write go behind them.
    const std::optional<workspace::Document> known = host_.documents().find(path);
    if (error.code() == resourceNotFound || !known || !known->touched()) co_return std::nullopt;
    throw Failure(Fault::ioError, fmt::format("The editor could not give the text of {}: {}",
                                              path.string(), firstLine(error.what(), 200)));
  } catch (const Cancelled&) {
    if (!deadline.expired()) throw;
    throw Failure(Fault::ioError,
                  fmt::format("The editor did not answer with the text of {}.", path.string()));
  }
}

void ClientEditor::adopt(const Path& path, const std::optional<std::string>& text) {
  workspace::Documents& documents = host_.documents();
  const std::string uri = protocol::uriOfPath(path);
  std::error_code missing;
  const auto modified = std::filesystem::last_write_time(path, missing);
  // Some clients give empty text for a file that does not exist.
  if (!text || (missing && text->empty())) {
    documents.close(uri);
    adoptedAt_.erase(path);
    return;
  }
  const workspace::Document* known = documents.findUri(uri);
  const bool sameText = known != nullptr && known->text.toString() == *text;
  // A clean buffer that is behind the disk stays known as that. Any other is compared with the disk
  // afresh, since saves go unreported.
  if (sameText && (!known->touched() || adoptedAt_[path] == modified)) return;
  documents.open(uri, path, sameText ? known->version : ++lastVersion_, *text);
  adoptedAt_[path] = modified;
  const workspace::Document* opened = documents.findUri(uri);
  if (!writes_ && !opened->touched()) documents.close(uri);
}

Task<> ClientEditor::refresh(std::vector<Path> paths, std::stop_token stop) {
  for (const Path& path : paths) {
    std::optional<std::string> text;
    const bool isText = co_await async::offload([&] { return isTextForClient(path); });
    if (isText) text = co_await fetch(path, stop);
    adopt(path, text);
  }
}

Task<editor::EditReply> ClientEditor::applyEdit(const editor::EditRequest& request,
                                                std::stop_token stop) {
  if (!writes_) co_return editor::EditReply{false, "it has unsaved changes, and takes no edits"};
  workspace::Documents& documents = host_.documents();
  for (const editor::BufferEdit& edit : request.edits) {
    const std::optional<std::string> now = co_await fetch(edit.path, stop);
    adopt(edit.path, now);
    const workspace::Document* document = documents.findUri(edit.uri);
    if (document == nullptr || document->version != edit.version) {
      co_return editor::EditReply{false, "its text has changed"};
    }
    try {
      Json params{{"sessionId", sessionId_}, {"path", edit.path.string()}, {"content", edit.text}};
      co_await peer_.request("fs/write_text_file", std::move(params), stop);
    } catch (const protocol::RpcError& error) {
      co_return editor::EditReply{false, firstLine(error.what(), 200)};
    }
    // What the client now holds is believed, not its answer.
    const std::optional<std::string> after = co_await fetch(edit.path, stop);
    if (!after || after == now || documents.findUri(edit.uri) == nullptr) continue;
    const std::vector<workspace::ContentChange> whole(1, {std::nullopt, *after});
    documents.change(edit.uri, ++lastVersion_, whole);
  }
  co_return editor::EditReply{true, {}};
}

// Only a native editor is asked for these three.
Task<bool> ClientEditor::save(std::string /*uri*/, int64_t /*version*/, std::stop_token /*stop*/) {
  co_return false;
}

Task<> ClientEditor::reload(std::string /*uri*/, int64_t /*version*/, std::stop_token /*stop*/) {
  co_return;
}

Task<std::vector<editor::Diagnostic>> ClientEditor::diagnostics(std::optional<std::string> /*uri*/,
                                                                std::chrono::milliseconds /*wait*/,
                                                                std::stop_token /*stop*/) {
  co_return std::vector<editor::Diagnostic>();
}

}  // namespace lockstep::acp
