#include "server/media/bitmap.hpp"

// Homebrew has no library of stb, so its code is built in.
#ifdef LOCKSTEP_PORTABLE
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_RESIZE_IMPLEMENTATION
#define STB_IMAGE_WRITE_IMPLEMENTATION
#endif

#include <fmt/format.h>
#include <stb/stb_image.h>
#include <stb/stb_image_write.h>
#include <webp/decode.h>
#if __has_include(<stb/stb_image_resize2.h>)
#include <stb/stb_image_resize2.h>
#define LOCKSTEP_STB_RESIZE2
#else
#include <stb/stb_image_resize.h>
#endif

#include <algorithm>
#include <memory>
#include <vector>

#include "base/dynamic_library.hpp"
#include "base/failure.hpp"

namespace lockstep::media {
namespace {

/// Anthropic refuses a longer side once a conversation has many images.
constexpr int longestSide = 2000;
constexpr int64_t mostPixels = 64'000'000;
constexpr int jpegQuality = 85;
constexpr int channels = 3;

#ifdef LOCKSTEP_PORTABLE
#define LOCKSTEP_STB_FUNCTION(member, name) decltype(::name)* member = ::name
struct StbLibrary {};
#else
#define LOCKSTEP_STB_FUNCTION LOCKSTEP_LIBRARY_FUNCTION
struct StbLibrary : DynamicLibrary {
  StbLibrary() : DynamicLibrary({"libstb.so.0"}, "libstb0") {}
};
#endif

struct Stb : StbLibrary {
  LOCKSTEP_STB_FUNCTION(info, stbi_info_from_memory);
  LOCKSTEP_STB_FUNCTION(load, stbi_load_from_memory);
  LOCKSTEP_STB_FUNCTION(release, stbi_image_free);
  LOCKSTEP_STB_FUNCTION(writePng, stbi_write_png_to_func);
  LOCKSTEP_STB_FUNCTION(writeJpeg, stbi_write_jpg_to_func);
#ifdef LOCKSTEP_STB_RESIZE2
  LOCKSTEP_STB_FUNCTION(resize, stbir_resize_uint8_linear);
  static constexpr stbir_pixel_layout rgb = STBIR_RGB;
#else
  LOCKSTEP_STB_FUNCTION(resize, stbir_resize_uint8);
  static constexpr int rgb = channels;
#endif
};

struct Webp : DynamicLibrary {
  Webp() : DynamicLibrary({"libwebp.so.7", "libwebp.7.dylib"}, "libwebp7") {}

  LOCKSTEP_LIBRARY_FUNCTION(info, WebPGetInfo);
  LOCKSTEP_LIBRARY_FUNCTION(load, WebPDecodeRGBA);
  LOCKSTEP_LIBRARY_FUNCTION(release, WebPFree);
};

size_t pixelsIn(ImageSize size) {
  return static_cast<size_t>(size.width) * static_cast<size_t>(size.height);
}

/// Red, green and blue, row by row.
struct Bitmap {
  explicit Bitmap(ImageSize of) : size(of), pixels(pixelsIn(of) * channels) {}

  ImageSize size;
  std::vector<uint8_t> pixels;
};

/// What is transparent becomes white.
Bitmap decodeBitmap(std::string_view bytes, std::string_view format) {
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  const int length = static_cast<int>(bytes.size());
  const Webp* webp = format == "WebP" ? &loaded<Webp>() : nullptr;
  const Stb& stb = loaded<Stb>();
  ImageSize size;
  const int known = webp != nullptr ? webp->info(data, bytes.size(), &size.width, &size.height)
                                    : stb.info(data, length, &size.width, &size.height, nullptr);
  if (known != 0 && int64_t{size.width} * size.height > mostPixels) {
    throw Failure(Fault::tooLarge,
                  fmt::format("The image is {}×{}, which is over {} million pixels. Scale it down.",
                              size.width, size.height, mostPixels / 1'000'000));
  }
  std::unique_ptr<uint8_t, void (*)(void*)> rgba(nullptr,
                                                 webp != nullptr ? webp->release : stb.release);
  int stored = 0;
  if (known != 0) {
    rgba.reset(webp != nullptr ? webp->load(data, bytes.size(), &size.width, &size.height)
                               : stb.load(data, length, &size.width, &size.height, &stored, 4));
  }
  if (!rgba || size.width < 1 || size.height < 1) {
    throw Failure(Fault::unsupported,
                  fmt::format("The {} image is damaged, or of a kind that cannot be read. Save it "
                              "again as a plain PNG.",
                              format));
  }
  Bitmap bitmap(size);
  const uint8_t* from = rgba.get();
  uint8_t* to = bitmap.pixels.data();
  for (size_t left = pixelsIn(size); left > 0; --left, from += 4) {
    for (int channel = 0; channel < channels; ++channel)
      *to++ = static_cast<uint8_t>(255 - (255 - from[channel]) * from[3] / 255);
  }
  return bitmap;
}

Bitmap scaled(const Bitmap& from, int side) {
  const int64_t longest = std::max(from.size.width, from.size.height);
  if (longest <= side) return from;
  const auto fit = [&](int64_t length) {
    return std::max(1, static_cast<int>((length * side + longest / 2) / longest));
  };
  Bitmap to({fit(from.size.width), fit(from.size.height)});
  if (!loaded<Stb>().resize(from.pixels.data(), from.size.width, from.size.height, 0,
                            to.pixels.data(), to.size.width, to.size.height, 0, Stb::rgb)) {
    throw std::bad_alloc();
  }
  return to;
}

ImageSize uprightSize(ImageSize size, int orientation) {
  return orientation > 4 ? ImageSize{size.height, size.width} : size;
}

Bitmap upright(Bitmap from, int orientation) {
  if (orientation == 1) return from;
  const bool transposed = orientation > 4;
  const bool mirrored = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool flipped = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Bitmap to(uprightSize(from.size, orientation));
  uint8_t* next = to.pixels.data();
  for (int row = 0; row < to.size.height; ++row) {
    for (int column = 0; column < to.size.width; ++column) {
      ptrdiff_t x = transposed ? row : column;
      ptrdiff_t y = transposed ? column : row;
      if (mirrored) x = from.size.width - 1 - x;
      if (flipped) y = from.size.height - 1 - y;
      next = std::copy_n(from.pixels.data() + (y * from.size.width + x) * channels, channels, next);
    }
  }
  return to;
}

std::string encodeBitmap(const Bitmap& bitmap, bool asJpeg) {
  const auto append = [](void* to, void* bytes, int count) {
    static_cast<std::string*>(to)->append(static_cast<char*>(bytes), static_cast<size_t>(count));
  };
  const auto [width, height] = bitmap.size;
  const Stb& stb = loaded<Stb>();
  std::string bytes;
  const int written =
      asJpeg ? stb.writeJpeg(append, &bytes, width, height, channels, bitmap.pixels.data(),
                             jpegQuality)
             : stb.writePng(append, &bytes, width, height, channels, bitmap.pixels.data(), 0);
  if (written == 0) throw std::bad_alloc();
  return bytes;
}

/// 0 if it does not lie within the bytes.
size_t numberAt(std::string_view bytes, size_t at, size_t length, bool bigEndian) {
  if (at > bytes.size() || length > bytes.size() - at) return 0;
  size_t value = 0;
  for (size_t index = 0; index < length; ++index)
    value = value << 8 | static_cast<uint8_t>(bytes[at + (bigEndian ? index : length - 1 - index)]);
  return value;
}

}  // namespace

std::optional<std::string_view> imageFormatOf(std::string_view bytes) {
  if (bytes.starts_with("\x89PNG\r\n\x1a\n")) return "PNG";
  if (bytes.starts_with("\xff\xd8\xff")) return "JPEG";
  const bool gif = bytes.starts_with("GIF87a") || bytes.starts_with("GIF89a");
  const bool webp = bytes.starts_with("RIFF") && bytes.size() > 12 && bytes.substr(8, 4) == "WEBP";
  // Text can start like these two.
  if ((!gif && !webp) || bytes.find('\0') == std::string_view::npos) return std::nullopt;
  return gif ? "GIF" : "WebP";
}

int orientationOf(std::string_view jpeg) {
  constexpr std::string_view exifMark("Exif\0\0", 6);
  constexpr size_t orientationTag = 0x112;
  constexpr size_t entryBytes = 12;
  // Each segment is 0xff, its kind, and a length that counts itself.
  for (size_t at = 2; at + 4 <= jpeg.size() && jpeg[at] == '\xff';
       at += 2 + numberAt(jpeg, at + 2, 2, true)) {
    if (jpeg[at + 1] != '\xe1' || !jpeg.substr(at + 4).starts_with(exifMark)) continue;
    const std::string_view tiff = jpeg.substr(at + 4 + exifMark.size());
    const bool big = tiff.starts_with("MM");
    const size_t table = numberAt(tiff, 4, 4, big);
    for (size_t index = 0; index < numberAt(tiff, table, 2, big); ++index) {
      const size_t entry = table + 2 + index * entryBytes;
      if (numberAt(tiff, entry, 2, big) != orientationTag) continue;
      const size_t value = numberAt(tiff, entry + 8, 2, big);
      return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
    }
    break;
  }
  return 1;
}

void loadImageLibraries(std::string_view bytes) {
  loaded<Stb>();
  if (imageFormatOf(bytes) == "WebP") loaded<Webp>();
}

FittedImage fitImage(std::string_view bytes, size_t mostBytes) {
  const std::optional<std::string_view> format = imageFormatOf(bytes);
  if (!format) {
    throw Failure(Fault::unsupported, "It is not a PNG, JPEG, GIF or WebP image. Convert it.");
  }
  const bool photo = format == "JPEG";
  const Bitmap whole = decodeBitmap(bytes, *format);
  const int orientation = photo ? orientationOf(bytes) : 1;
  const ImageSize source = uprightSize(whole.size, orientation);
  const auto mimeType = [](bool jpeg) { return jpeg ? "image/jpeg" : "image/png"; };
  if ((photo || format == "PNG") && orientation == 1 && bytes.size() <= mostBytes &&
      std::max(source.width, source.height) <= longestSide) {
    return {mimeType(photo), std::string(bytes), source, source};
  }
  for (int side = longestSide; side > 0; side = side * 2 / 3) {
    const Bitmap fitted = upright(scaled(whole, side), orientation);
    // PNG keeps the text of a screenshot sharp.
    for (const bool asJpeg : {false, true}) {
      if (!asJpeg && (photo || side < longestSide)) continue;
      std::string encoded = encodeBitmap(fitted, asJpeg);
      if (encoded.size() <= mostBytes)
        return {mimeType(asJpeg), std::move(encoded), fitted.size, source};
    }
  }
  throw Failure(Fault::tooLarge, "The image cannot be made small enough.");
}

}  // namespace lockstep::media
