#pragma once

#include <string>
#include <string_view>

#include "protocol/json.hpp"

namespace lockstep::lsp {

/// A `didChange` that is too large, or has a stray byte or half a surrogate pair, is lost.
class UnreadableMessage {
 public:
  explicit UnreadableMessage(std::string_view message) {
    if (message.find("didChange") == std::string_view::npos) return;
    // Some encoders escape every slash.
    unescaped_ = message;
    std::erase(unescaped_, '\\');
  }

  bool mayHaveChanged(const std::string& uri) const {
    return unescaped_.find(Json(uri).dump()) != std::string::npos;
  }

 private:
  std::string unescaped_;
};

}  // namespace lockstep::lsp
