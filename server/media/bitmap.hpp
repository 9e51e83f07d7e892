#pragma once

#include <optional>
#include <string>
#include <string_view>

/// Decoding, scaling and encoding. Only the converter's process may pass these foreign bytes, apart
/// from `imageFormatOf`.
namespace lockstep::media {

/// "PNG", "JPEG", "GIF" or "WebP", by how the bytes start.
std::optional<std::string_view> imageFormatOf(std::string_view bytes);

struct ImageSize {
  int width = 0;
  int height = 0;

  bool operator==(const ImageSize&) const = default;
};

struct FittedImage {
  /// PNG or JPEG, which every provider takes.
  std::string mimeType;
  std::string bytes;
  ImageSize size;
  /// Before it was scaled.
  ImageSize source;
};

/// Those that `fitImage` will need for these bytes. Throws `unsupported`, naming the package.
void loadImageLibraries(std::string_view bytes);

/// Decodes the whole image, and makes it upright and small enough. One that is fine as it is comes
/// back unchanged. Throws `unsupported` or `tooLarge`.
FittedImage fitImage(std::string_view bytes, size_t mostBytes);

/// A JPEG's Exif orientation, from 1 to 8. It is 1 if there is none.
int orientationOf(std::string_view jpeg);

}  // namespace lockstep::media
