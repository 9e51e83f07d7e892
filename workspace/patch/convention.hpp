#pragma once

#include <string>
#include <string_view>

#include "workspace/paths/roots.hpp"
#include "workspace/text/charset.hpp"

namespace lockstep::workspace {

/// A new file's text with the project's line endings: those that `.editorconfig` names, or else
/// CRLF if the files of its kind beside it all have that. Text with CRLFs of its own is left alone.
std::string withProjectEndings(const RootedPath& path, std::string_view text);

/// The file's text, if a BOM or the `charset` in `.editorconfig` names its encoding. What is
/// plainly UTF-8 stays so, and nothing is guessed.
Decoded decodeFile(const RootedPath& path, std::string_view bytes);
/// The `charset` in `.editorconfig`. Empty if there is none, or it is UTF-8.
std::string namedCharsetOf(const RootedPath& path);
/// Throws `unsupported` if a change would put UTF-8 into bytes of an encoding that is not known.
void requireOneEncoding(const RootedPath& path, std::string_view before, std::string_view after);

}  // namespace lockstep::workspace
