#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/json.hpp"

namespace lockstep::secrets {

inline constexpr std::string_view redactionMark = "[redacted]";

/// Takes secrets out of text: providers' keys, the values that it has learned, and well-known kinds
/// of token. Its speed does not depend on how many it knows. A copy is cheap, and is what to hand
/// to another thread.
class Redactor {
 public:
  /// Anything shorter is ignored: hiding it would garble ordinary text.
  static constexpr size_t shortestSecret = 8;

  Redactor();

  /// For a provider's key. Ignores stand-ins for servers that need no key, such as "ollama".
  void add(std::string_view key);
  /// For the values of sensitive files and variables.
  void learn(const std::vector<std::string>& values);
  /// One that knows only what `add` was given, for text that may carry the user's other secrets,
  /// such as an extension's own settings.
  Redactor keysOnly() const;

  /// Each returns whether it found a secret.
  bool redact(std::string& text) const;
  /// In every string and member name.
  bool redact(Json& value) const;

  std::string redacted(std::string text) const;
  /// Those that it was given or has learned, once each.
  std::vector<std::string> valuesIn(std::string_view text) const;

  /// How many bytes at the start of the text can be redacted without seeing what follows them.
  size_t settledLength(std::string_view text) const;

  /// True of a copy, until either learns more.
  bool operator==(const Redactor&) const = default;

 private:
  class Table;

  std::shared_ptr<const Table> keys_;
  std::shared_ptr<const Table> all_;
};

/// Redacts text that arrives in pieces, by holding back an end that could be the start of a secret.
class RedactingStream {
 public:
  /// The redactor must outlive this.
  explicit RedactingStream(const Redactor& redactor) : redactor_(&redactor) {}

  /// What is now safe to pass on.
  std::string feed(std::string_view piece);
  /// What was held back.
  std::string finish();
  /// Whether it has found a secret since the last call.
  bool takeFound();

 private:
  const Redactor* redactor_;
  std::string held_;
  bool found_ = false;
};

}  // namespace lockstep::secrets
