#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "server/edits/reader.hpp"

namespace lockstep::edits {

/// A buffer whose text is not what its file holds.
struct UnsavedBuffer {
  workspace::RootedPath path;
  /// The bytes that saving would write, with the file's mode.
  workspace::Content content;
  std::chrono::system_clock::time_point changedAt;
  bool onDisk = true;
};

/// How a buffer's unsaved changes came to an end.
enum class BufferEnd { saved, discarded };

/// The buffers that hold unsaved changes, which commands must see and must not overwrite.
class UnsavedBuffers {
 public:
  UnsavedBuffers(const Locator& locator, Buffers& buffers, Reader& reader)
      : locator_(locator), buffers_(buffers), reader_(reader) {}

  /// Those in the roots, sensitive ones too, in the order of their paths.
  Task<std::vector<UnsavedBuffer>> list();
  /// The same, for a caller that leaves no trace of them, and so has no use for `onEnd`.
  Task<std::vector<workspace::FileState>> states();
  /// Has the editor save these real paths, which the user has approved. Those with nothing to save
  /// are skipped. Throws `unsavedChanges` or `conflict`, naming a file that was not saved.
  Task<> save(std::vector<Path> paths, std::stop_token stop);

  /// Called when a buffer that `list` has given is saved, or is closed or reverted instead.
  void onEnd(std::function<void(const Path& real, BufferEnd)> listener) {
    endListeners_.push_back(std::move(listener));
  }
  /// Must hear of every event of the documents.
  void note(workspace::Documents::Event event, const workspace::Document& document);

 private:
  const Locator& locator_;
  Buffers& buffers_;
  Reader& reader_;
  std::vector<std::function<void(const Path&, BufferEnd)>> endListeners_;
  /// By URI, with what the disk held at the time.
  std::map<std::string, std::shared_ptr<const std::string>> listed_;
};

}  // namespace lockstep::edits
