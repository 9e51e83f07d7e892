#pragma once

#include "workspace/patch/file_patch.hpp"
#include "workspace/text/lines.hpp"

namespace lockstep::workspace {

/// If the chunk quotes tabs as spaces, or spaces as tabs, indents its new lines as the file does.
/// `found` has the file's line for each of `quoted`. False if no tab width explains the difference.
bool adoptIndentation(Chunk& chunk, const Lines& quoted, const Lines& found);

}  // namespace lockstep::workspace
