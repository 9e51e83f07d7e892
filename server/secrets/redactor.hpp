#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "protocol/json.hpp"

namespace lockstep::secrets {

inline constexpr std::string_view redactionMark = "[redacted]";

/// Takes the keys that it has been told out of text. For the loop's thread only.
class Redactor {
 public:
  /// Ignores stand-ins for servers that need no key, such as "ollama": hiding such a word would
  /// garble ordinary text.
  void add(std::string_view key);

  /// Each returns whether it found a key.
  bool redact(std::string& text) const;
  /// In every string and member name.
  bool redact(Json& value) const;

  std::string redacted(std::string text) const;

  /// How many bytes at the start of the text can be redacted without seeing what follows them.
  size_t settledLength(std::string_view text) const;

 private:
  std::vector<std::string> keys_;
};

/// Redacts text that arrives in pieces, by holding back an end that could be the start of a key.
class RedactingStream {
 public:
  /// The redactor must outlive this.
  explicit RedactingStream(const Redactor& redactor) : redactor_(&redactor) {}

  /// What is now safe to pass on.
  std::string feed(std::string_view piece);
  /// What was held back.
  std::string finish();

 private:
  const Redactor* redactor_;
  std::string held_;
};

}  // namespace lockstep::secrets
