#pragma once

#include <string>
#include <string_view>

namespace lockstep::media {

/// Those that `markdownOf` needs. Throws `unsupported`, naming the package.
void loadPageLibraries();

/// What a reader sees of a page, without its navigation, and with its links made absolute. It is
/// for a model to read, so nothing is escaped. Only the converter's process may pass it a foreign
/// page.
std::string markdownOf(std::string_view html, const std::string& url);

}  // namespace lockstep::media
