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
  std::string text;
  std::string mimeType;
  /// An image's bytes, in base64.
  std::string data;

  void fields(auto& f) {
    f("type", type);
    f.unlessEmpty("text", text);
    f.unlessEmpty("mimeType", mimeType);
    f.unlessEmpty("data", data);
  }
};

using Content = std::vector<ContentPart>;

}  // namespace lockstep::events
