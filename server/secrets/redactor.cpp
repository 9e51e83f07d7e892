#include "server/secrets/redactor.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <utility>

#include "base/text.hpp"
#include "server/secrets/tokens.hpp"

namespace lockstep::secrets {
namespace {

constexpr std::array<std::string_view, 6> standIns = {
    "lm-studio", "not-needed", "placeholder", "anything", "llama.cpp", "sk-no-key-required"};

struct Span {
  size_t start;
  size_t end;
  /// What is replaced begins here.
  size_t hiddenFrom;
};

}  // namespace

/// The secrets in order, behind a filter on their first four bytes that turns nearly every place in
/// a text away.
class Redactor::Table {
 public:
  Table(std::vector<std::string> values, std::span<const TokenShape> shapes)
      : values_(std::move(values)), shapes_(shapes) {
    std::ranges::sort(values_);
    values_.erase(std::unique(values_.begin(), values_.end()), values_.end());
    for (const std::string& value : values_) {
      filter_[slotOf(value.data())] |= startsValue;
      longest_ = std::max(longest_, value.size());
    }
    for (const TokenShape& shape : shapes_) {
      // A prefix of three bytes may be followed by any fourth.
      for (char fourth = '!'; fourth <= '~'; ++fourth) {
        filter_[slotOf((std::string(shape.prefix) + fourth).data())] |= startsShape;
      }
    }
  }

  const std::vector<std::string>& values() const { return values_; }
  bool has(const std::string& value) const { return std::ranges::binary_search(values_, value); }

  /// In order. They may overlap. `firstOpen` is lowered to where a token may still be growing.
  std::vector<Span> find(std::string_view text, size_t& firstOpen) const {
    std::vector<Span> spans;
    const uint8_t* const filter = filter_.data();
    const char* const bytes = text.data();
    const size_t size = text.size();
    size_t tokenEnd = 0;
    for (size_t at = 0; at + sizeof(uint32_t) <= size; ++at) {
      const uint8_t kinds = filter[slotOf(bytes + at)];
      if (kinds == 0) continue;
      if ((kinds & startsValue) != 0) {
        if (const size_t length = longestValueAt(text.substr(at))) {
          spans.push_back({at, at + length, at});
        }
      }
      if ((kinds & startsShape) == 0 || at < tokenEnd) continue;
      for (const TokenShape& shape : shapes_) {
        if (!text.substr(at).starts_with(shape.prefix)) continue;
        const TokenShape::Match match = shape.match(text, at);
        if (match.open) firstOpen = std::min(firstOpen, at);
        if (match.length == 0) continue;
        tokenEnd = at + match.length;
        spans.push_back({at, tokenEnd, shape.keepsPrefix ? at + shape.prefix.size() : at});
      }
    }
    return spans;
  }

  /// The first place from which the rest of the text is only the start of a value or a prefix.
  size_t firstPartial(std::string_view text) const {
    constexpr size_t longestPrefix = 16;
    const size_t reach = std::min(text.size(), std::max(longest_, longestPrefix));
    for (size_t at = text.size() - reach; at < text.size(); ++at) {
      const std::string_view rest = text.substr(at);
      if (rest.size() >= sizeof(uint32_t) && filter_[slotOf(rest.data())] == 0) continue;
      const auto next = std::upper_bound(values_.begin(), values_.end(), rest);
      if (next != values_.end() && next->starts_with(rest)) return at;
      const auto begins = [&](const TokenShape& shape) { return shape.prefix.starts_with(rest); };
      if (std::ranges::any_of(shapes_, begins) && startsWord(text, at)) return at;
    }
    return text.size();
  }

 private:
  static constexpr unsigned slotBits = 16;
  static constexpr uint8_t startsValue = 1;
  static constexpr uint8_t startsShape = 2;

  static size_t slotOf(const char* bytes) {
    uint32_t word = 0;
    std::memcpy(&word, bytes, sizeof word);
    return (word * 0x9E3779B1U) >> (32 - slotBits);
  }

  size_t longestValueAt(std::string_view text) const {
    while (text.size() >= shortestSecret) {
      const auto next = std::upper_bound(values_.begin(), values_.end(), text);
      if (next == values_.begin()) break;
      const std::string& nearest = *std::prev(next);
      if (text.starts_with(nearest)) return nearest.size();
      // Any value that the text starts with is a start of the nearest one too.
      text = text.substr(
          0, static_cast<size_t>(std::ranges::mismatch(text, nearest).in1 - text.begin()));
    }
    return 0;
  }

  std::vector<std::string> values_;
  std::span<const TokenShape> shapes_;
  std::vector<uint8_t> filter_ = std::vector<uint8_t>(size_t{1} << slotBits);
  size_t longest_ = 0;
};

Redactor::Redactor() {
  static const auto nothing =
      std::make_shared<const Table>(std::vector<std::string>(), std::span<const TokenShape>());
  static const auto shapes =
      std::make_shared<const Table>(std::vector<std::string>(), tokenShapes());
  keys_ = nothing;
  all_ = shapes;
}

void Redactor::add(std::string_view key) {
  const std::string trimmed(trim(key));
  if (trimmed.size() < shortestSecret || keys_->has(trimmed)) return;
  if (std::ranges::find(standIns, trimmed) != standIns.end()) return;
  std::vector<std::string> keys = keys_->values();
  keys.push_back(trimmed);
  keys_ = std::make_shared<const Table>(std::move(keys), std::span<const TokenShape>());
  learn({trimmed});
}

void Redactor::learn(const std::vector<std::string>& values) {
  std::vector<std::string> known;
  std::ranges::copy_if(values, std::back_inserter(known), [&](const std::string& value) {
    return value.size() >= shortestSecret && !all_->has(value);
  });
  if (known.empty()) return;
  known.insert(known.end(), all_->values().begin(), all_->values().end());
  all_ = std::make_shared<const Table>(std::move(known), tokenShapes());
}

Redactor Redactor::keysOnly() const {
  Redactor narrow = *this;
  narrow.all_ = keys_;
  return narrow;
}

bool Redactor::redact(std::string& text) const {
  size_t firstOpen = text.size();
  const std::vector<Span> spans = all_->find(text, firstOpen);
  if (spans.empty()) return false;
  std::string clean;
  size_t done = 0;
  for (const Span& span : spans) {
    if (span.hiddenFrom >= done) {
      clean.append(text, done, span.hiddenFrom - done).append(redactionMark);
    }
    done = std::max(done, span.end);
  }
  clean.append(text, done);
  text = std::move(clean);
  return true;
}

bool Redactor::redact(Json& value) const {
  if (value.isString()) return redact(value.editText());
  bool found = false;
  if (value.isArray()) {
    for (Json& item : value.editItems()) found = redact(item) || found;
  } else if (value.isObject()) {
    for (Json::Member& member : value.editMembers()) {
      found = redact(member.key) || found;
      found = redact(member.value) || found;
    }
  }
  return found;
}

std::string Redactor::redacted(std::string text) const {
  redact(text);
  return text;
}

std::vector<std::string> Redactor::valuesIn(std::string_view text) const {
  std::vector<std::string> values;
  size_t firstOpen = text.size();
  for (const Span& span : all_->find(text, firstOpen)) {
    std::string value(text.substr(span.start, span.end - span.start));
    if (all_->has(value) && std::ranges::count(values, value) == 0)
      values.push_back(std::move(value));
  }
  return values;
}

size_t Redactor::settledLength(std::string_view text) const {
  size_t settled = all_->firstPartial(text);
  const std::vector<Span> spans = all_->find(text, settled);
  // The end of a whole secret can look like the start of another. Never cut through the whole one.
  for (size_t index = spans.size(); index-- > 0;) {
    if (spans[index].start < settled && settled < spans[index].end) settled = spans[index].start;
  }
  return settled;
}

std::string RedactingStream::feed(std::string_view piece) {
  std::string ready = std::exchange(held_, {});
  ready += piece;
  const size_t settled = redactor_->settledLength(ready);
  held_.assign(ready, settled);
  ready.resize(settled);
  found_ = redactor_->redact(ready) || found_;
  return ready;
}

std::string RedactingStream::finish() {
  found_ = redactor_->redact(held_) || found_;
  return std::exchange(held_, {});
}

bool RedactingStream::takeFound() { return std::exchange(found_, false); }

}  // namespace lockstep::secrets
