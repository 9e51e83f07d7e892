#pragma once

#include <string>
#include <string_view>

namespace lockstep::workspace {

/// A file's text in UTF-8, and the way back to its own encoding. Bytes are decoded only if encoding
/// them again gives the same bytes; any others are taken as they are, and must outlive this.
class Decoded {
 public:
  /// Decodes UTF-16 or UTF-32 that starts with a BOM. The text then starts with UTF-8's.
  explicit Decoded(std::string_view bytes) : Decoded(bytes, markedCharset(bytes)) {}
  /// `charset` is a name that iconv knows, or empty.
  Decoded(std::string_view bytes, const std::string& charset);

  /// Empty if the bytes were taken as they are.
  const std::string& charset() const { return charset_; }
  std::string_view text() const { return charset_.empty() ? bytes_ : text_; }
  /// Whether both were decoded, and from one encoding.
  bool isLike(const Decoded& other) const {
    return !charset_.empty() && charset_ == other.charset_;
  }
  /// Throws `unsupported`, naming the first character that the encoding lacks.
  std::string encode(std::string text, std::string_view name = "The file") const;

  /// The UTF-16 or UTF-32 that a BOM names, or nothing.
  static std::string markedCharset(std::string_view bytes);

 private:
  std::string_view bytes_;
  std::string charset_;
  std::string text_;
};

}  // namespace lockstep::workspace
