#pragma once

#include "server/events/codec.hpp"

namespace lockstep::events {

enum class ContentType { text, image };
inline const Names& namesOf(ContentType /*type*/) {
  static const Names names = {"text", "image"};
  return names;
}

/// A piece of what the model is shown.
struct ContentPart {
  ContentType type = ContentType::text;
  /// For an image, its name, format and size in words, which every model is given.
  std::string text;
  std::string mimeType;
  /// An image's bytes, in base64. Only `media::prepareImage` makes one.
  std::string data;
  int width = 0;
  int height = 0;

  bool operator==(const ContentPart&) const = default;

  /// Whether the value is an encoded image, whose `data` the log keeps beside it.
  static bool isImage(const Json& value) {
    return value["type"].text() == "image" && value.contains("width") && value["data"].isString();
  }

  void fields(auto& f) {
    f("type", type);
    f.unlessEmpty("text", text);
    f.unlessEmpty("mimeType", mimeType);
    f.unlessEmpty("data", data);
    f.unlessEmpty("width", width);
    f.unlessEmpty("height", height);
  }
};

using Content = std::vector<ContentPart>;

}  // namespace lockstep::events
