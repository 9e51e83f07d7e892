#pragma once

#include <string>
#include <vector>

#include "workspace/documents/file_state.hpp"
#include "workspace/paths/protected.hpp"

namespace lockstep::edits {

/// Adds a sentence for each reason why a change to this file must ask in every mode: it is
/// protected, read-only, or hard-linked and `stays`. It blocks.
void addCautions(std::vector<std::string>& cautions, const workspace::FileState& file, bool stays,
                 const workspace::ProtectedPaths& guarded);

}  // namespace lockstep::edits
