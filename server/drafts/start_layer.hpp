#pragma once

#include <string_view>

#include "server/drafts/overlay.hpp"

/// Fills an overlay's start layer, which covers the real files that are not tracked. Its files may
/// be hard links to the user's, since an overlay never writes to a lower layer.
namespace lockstep::drafts {

/// Makes the overlay's folders.
void makeLayers(const Overlay& overlay);

/// Keeps HEAD, the index, the references and any merge or rebase as they are now, also those of
/// submodules. New objects and the configuration still show through.
void freezeGit(const Overlay& overlay, const Path& gitDir);

/// For the unsaved text of an ignored file.
void coverFile(const Overlay& overlay, const Path& file, std::string_view bytes, uint32_t mode);

}  // namespace lockstep::drafts
