#include "server/media/image.hpp"

#include <fmt/format.h>

#include <sstream>

#include "base/async/loop.hpp"
#include "base/base64.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"
#include "server/media/bitmap.hpp"
#include "server/media/converter.hpp"

namespace lockstep::media {

bool isImage(std::string_view bytes) { return imageFormatOf(bytes).has_value(); }

Task<events::ContentPart> prepareImage(std::string name, std::string bytes, std::stop_token stop) {
  constexpr size_t largestImage = size_t{32} << 20;
  if (bytes.size() > largestImage) {
    throw Failure(Fault::tooLarge,
                  fmt::format("The image is over {} MiB. Scale it down.", largestImage >> 20));
  }
  const std::string_view format = imageFormatOf(bytes).value_or("");
  const std::string kind = "image";
  const std::string converted = co_await convert(kind, std::move(bytes), stop);

  const size_t start = converted.find('\n') + 1;
  events::ContentPart image{.type = events::ContentType::image};
  ImageSize source;
  std::istringstream(converted.substr(0, start)) >> image.mimeType >> image.width >> image.height >>
      source.width >> source.height;
  image.data = toBase64(std::string_view(converted).substr(start));
  const bool asItWas = source == ImageSize{image.width, image.height};
  image.text = fmt::format(
      "[Image {}: {}, {}×{}{}]", firstLine(name, 200), format, source.width, source.height,
      asItWas ? "" : fmt::format(", shown at {}×{}", image.width, image.height));
  const bool isStrip =
      std::max(source.width, source.height) >= 3 * std::min(source.width, source.height);
  if (isStrip &&
      3 * std::max(image.width, image.height) < 2 * std::max(source.width, source.height)) {
    image.text += "\n[If its text is too small to read, cut it into parts with a command.]";
  }
  co_return image;
}

Task<events::ContentPart> prepareBase64Image(std::string name, std::string base64,
                                             std::stop_token stop) {
  const auto decode = [&] { return fromBase64(base64); };
  std::optional<std::string> bytes = co_await async::offload(decode);
  if (!bytes) throw Failure(Fault::invalidArguments, "The image's `data` is not base64.");
  co_return co_await prepareImage(std::move(name), std::move(*bytes), stop);
}

void describeImage(const events::ContentPart& image, Json& result) {
  result.set("mimeType", image.mimeType).set("width", image.width).set("height", image.height);
}

}  // namespace lockstep::media
