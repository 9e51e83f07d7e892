#pragma once

#include <string>

#include "base/files.hpp"

/// On the usual disks of macOS and Windows, `readme.md` opens `README.md`, and "é" may be one
/// character or two. Paths are compared as text everywhere else, so each is given one spelling.
namespace lockstep::workspace {

/// The last part of a path that exists, as its folder lists it.
std::string listedName(const Path& existing);

/// Whether names in this folder are found in any case.
bool ignoresCase(const Path& folder);

/// For real paths that differ as text: whether making either would also make the other.
bool wouldBeOneFile(const Path& one, const Path& other);

}  // namespace lockstep::workspace
