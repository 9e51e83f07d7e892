#pragma once

#include <stop_token>
#include <string>
#include <string_view>

#include "base/async/task.hpp"
#include "server/events/content.hpp"

/// The one way by which an image reaches the log and a model.
namespace lockstep::media {

/// In one prompt, or in one tool's result.
inline constexpr size_t mostImages = 20;

/// Whether the bytes start as a PNG, JPEG, GIF or WebP image does.
bool isImage(std::string_view bytes);

/// Checks the image, and scales it to what every provider takes. `name` goes into its description.
/// Throws `unsupported` or `tooLarge`.
Task<events::ContentPart> prepareImage(std::string name, std::string bytes, std::stop_token stop);
Task<events::ContentPart> prepareBase64Image(std::string name, std::string base64,
                                             std::stop_token stop);

/// The members that stand for it in a tool's result: `mimeType`, `width` and `height`.
void describeImage(const events::ContentPart& image, Json& result);

}  // namespace lockstep::media
