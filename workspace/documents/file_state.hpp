#pragma once

#include <optional>

#include "workspace/disk/content.hpp"
#include "workspace/documents/document.hpp"

namespace lockstep::workspace {

enum class Source { disk, buffer };

/// A file as the user sees it, from its buffer and the disk together.
struct FileState {
  RootedPath path;
  /// The current bytes, with the mode on disk. None if the file does not exist.
  std::optional<Content> content;
  /// Where an edit must go. A file that is open yet `disk` has a buffer that is behind the disk.
  Source source = Source::disk;
  bool dirty = false;
  /// Both the buffer and the disk have changed since they last agreed.
  bool conflict = false;
  DiskFile disk;
  /// Present if the file is open.
  std::optional<Document> document;

  std::optional<std::string> digest() const { return digestIn(content); }
};

/// The digest table: decides which bytes are a file's current ones.
FileState stateOf(RootedPath path, DiskFile disk, std::optional<Document> document);

}  // namespace lockstep::workspace
