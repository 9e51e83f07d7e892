#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace lockstep::media {

struct RenderedPage {
  std::string markdown;
  /// The offset of the line that the URL's fragment names, if the page has that place.
  std::optional<size_t> anchor;
  /// Where a `<meta>` refresh sends the reader at once. Empty if none does.
  std::string redirect;
};

/// Those that `markdownOf` needs. Throws `unsupported`, naming the package.
void loadPageLibraries();

/// What a reader sees of a page, without its navigation, and with its links made absolute. It is
/// for a model to read, so nothing is escaped. Only the converter's process may pass it a foreign
/// page.
RenderedPage markdownOf(std::string_view html, const std::string& url);

}  // namespace lockstep::media
