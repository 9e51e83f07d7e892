#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "workspace/documents/document.hpp"
#include "workspace/text/decoding.hpp"
#include "workspace/text/position.hpp"

/// Between a file's bytes and the text that an editor makes of them.
namespace lockstep::workspace {

/// Editors add a last line ending of their own when they open or save a file. At any other time a
/// difference there is the user's.
enum class FinalNewline { exact, editors };

/// Whether the text is what an editor shows for these bytes, once it has dropped the BOM, changed
/// the line endings and decoded what is not UTF-8.
bool agrees(std::string_view text, std::string_view bytes, FinalNewline finalNewline);

/// How the editor that shows `text` decoded the stray bytes of the file. None if it has none.
std::optional<StrayBytes> strayBytesIn(std::string_view text, std::string_view bytes);

/// Whether the file is not UTF-8, and its editor has read it as Latin-1.
bool showsLatin1(const Document& document);

/// A changed buffer's text, with its file's BOM, the encoding that this marks, and its line
/// endings.
std::string bytesOfBuffer(std::string_view text, std::string_view disk);

/// The text that stands for `after` in the buffer where `text` stands for `before`.
std::string bufferTextFor(std::string_view after, std::string_view before, std::string_view text);

/// The smallest ranges that turn one text into the other, so that cursors and marks stay put.
std::vector<TextEdit> editsBetween(std::string_view from, std::string_view to,
                                   const Counting& counting);

}  // namespace lockstep::workspace
