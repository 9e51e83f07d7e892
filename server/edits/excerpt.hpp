#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "workspace/documents/file_state.hpp"
#include "workspace/text/charset.hpp"

namespace lockstep::edits {

/// The file's content. Throws `notFound`, or `outsideWorkspace` if it has just become a link.
const workspace::Content& requireContent(const workspace::FileState& state);

/// Some version of the file as text. In an unsaved buffer the encoding is the editor's business,
/// unless a BOM names it.
workspace::Decoded decodeVersion(const workspace::FileState& state, std::string_view bytes);

/// Some lines of a text file, as valid UTF-8 without the BOM.
struct Excerpt {
  /// Gives what is to stand for a line and its ending, or nothing to keep it.
  using Shortener = std::function<std::optional<std::string>(std::string_view)>;

  /// `firstLine` counts from 1. Throws `unsupported` if the file is not text.
  Excerpt(const workspace::FileState& state, size_t firstLine, size_t mostLines, size_t mostBytes,
          const Shortener& shorten = {});

  std::string text;
  size_t totalLines = 0;
  /// The first line that is left out, or 0.
  size_t nextLine = 0;
  /// Its only line is too long to be shown whole.
  bool lineCut = false;
  /// A `Shortener` has replaced a line.
  bool shortened = false;
  bool hasStrayBytes = false;
};

}  // namespace lockstep::edits
