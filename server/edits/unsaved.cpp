#include "server/edits/unsaved.hpp"

#include <fmt/format.h>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "workspace/text/decoding.hpp"

namespace lockstep::edits {

using workspace::Document;
using workspace::Documents;
using workspace::FileState;
using workspace::RootedPath;

namespace {

/// A plain client sends text in UTF-8, so a file in another encoding differs from its buffer though
/// nobody has typed.
bool isOnlyDecoded(const Document& document) {
  const std::shared_ptr<const std::string>& disk = document.baseline.disk;
  return !document.edited && !document.declaredDirty && disk && !workspace::isUtf8Text(*disk);
}

}  // namespace

void UnsavedBuffers::note(Documents::Event event, const Document& document) {
  const auto listed = listed_.find(document.uri);
  if (listed == listed_.end()) return;
  if (event != Documents::Event::closed && document.touched()) return;
  const std::shared_ptr<const std::string>& disk = document.baseline.disk;
  const bool saved =
      event == Documents::Event::saved || (disk && (!listed->second || *disk != *listed->second));
  listed_.erase(listed);
  for (const auto& listener : endListeners_) {
    listener(document.path, saved ? BufferEnd::saved : BufferEnd::discarded);
  }
}

Task<std::vector<FileState>> UnsavedBuffers::states() {
  co_await buffers_.catchUp();
  std::vector<RootedPath> paths;
  for (const Document& document : buffers_.documents.all()) {
    std::optional<RootedPath> path = locator_.roots().locate(document.path);
    if (path && document.touched() && !isOnlyDecoded(document)) paths.push_back(std::move(*path));
  }
  std::vector<FileState> found;
  if (paths.empty()) co_return found;
  try {
    found = co_await reader_.states(paths);
  } catch (const Failure&) {
    found.clear();
  }
  // One at a time only if one is a folder or the like, which no buffer can stand in for.
  if (!found.empty()) paths.clear();
  for (const RootedPath& path : paths) {
    try {
      FileState file = co_await reader_.state(path);
      found.push_back(std::move(file));
    } catch (const Failure&) {
      continue;
    }
  }
  std::erase_if(found, [](const FileState& file) {
    return file.digest() == workspace::digestIn(file.disk.content);
  });
  co_return found;
}

Task<std::vector<UnsavedBuffer>> UnsavedBuffers::list() {
  std::vector<FileState> found = co_await states();
  std::vector<UnsavedBuffer> buffers;
  for (FileState& file : found) {
    if (!file.document || !file.content) continue;
    listed_[file.document->uri] = file.document->baseline.disk;
    buffers.push_back({std::move(file.path), std::move(*file.content), file.document->changedAt,
                       file.disk.content.has_value()});
  }
  co_return buffers;
}

Task<> UnsavedBuffers::save(std::vector<Path> paths, std::stop_token stop) {
  constexpr int attempts = 3;
  for (const Path& real : paths) {
    const std::optional<RootedPath> path = locator_.roots().locate(real);
    if (!path || !buffers_.documents.find(real)) continue;
    // The editor saves only the version that it is asked to, and the user may be typing.
    for (int attempt = 0;; ++attempt) {
      const FileState file = co_await reader_.state(*path, stop);
      if (!file.dirty || !file.document) break;
      requireNoConflict(file);
      if (attempt == attempts) {
        throw Failure(
            Fault::unsavedChanges,
            fmt::format("The editor did not save {}. Ask the user to save it.", path->name));
      }
      const bool saved = co_await buffers_.save(*file.document, stop);
      async::throwIfCancelled(stop);
      if (saved) break;
    }
  }
}

}  // namespace lockstep::edits
