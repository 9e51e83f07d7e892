#pragma once

#include <string_view>

#include "workspace/documents/file_state.hpp"

/// An editor saves a buffer in the encoding that it took the file to have, and damages what that
/// lacks. Everything here blocks.
namespace lockstep::edits {

/// Whether a change to an open file is to be written to disk instead of to its buffer: nothing is
/// unsaved, and `.editorconfig` names an encoding, which the editor may not know of.
bool bypassesBuffer(const workspace::FileState& state, std::string_view after);

/// Throws `unsupported` if a change to bytes that were not decoded would damage the file.
void requireEncodable(const workspace::FileState& state, std::string_view before,
                      std::string_view after);

}  // namespace lockstep::edits
