#include "server/secrets/redactor.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "base/text.hpp"

namespace lockstep::secrets {
namespace {

constexpr size_t shortestKey = 8;
constexpr std::array<std::string_view, 6> standIns = {
    "lm-studio", "not-needed", "placeholder", "anything", "llama.cpp", "sk-no-key-required"};

size_t findKey(std::string_view text, std::string_view key, size_t from) {
  if (text.size() < from + key.size()) return std::string_view::npos;
  const void* found = memmem(text.data() + from, text.size() - from, key.data(), key.size());
  return found == nullptr ? std::string_view::npos
                          : static_cast<size_t>(static_cast<const char*>(found) - text.data());
}

/// The start and end of every occurrence, in order. They may overlap.
std::vector<std::pair<size_t, size_t>> findKeys(std::string_view text,
                                                const std::vector<std::string>& keys) {
  std::vector<std::pair<size_t, size_t>> spans;
  for (const std::string& key : keys) {
    for (size_t at = findKey(text, key, 0); at != std::string_view::npos;
         at = findKey(text, key, at + 1)) {
      spans.emplace_back(at, at + key.size());
    }
  }
  std::sort(spans.begin(), spans.end());
  return spans;
}

}  // namespace

void Redactor::add(std::string_view key) {
  key = trim(key);
  if (key.size() < shortestKey) return;
  if (std::find(standIns.begin(), standIns.end(), key) != standIns.end()) return;
  if (std::find(keys_.begin(), keys_.end(), key) != keys_.end()) return;
  keys_.emplace_back(key);
}

bool Redactor::redact(std::string& text) const {
  const auto spans = findKeys(text, keys_);
  if (spans.empty()) return false;
  std::string clean;
  size_t done = 0;
  for (const auto& [start, end] : spans) {
    if (start >= done) clean.append(text, done, start - done).append(redactionMark);
    done = std::max(done, end);
  }
  clean.append(text, done);
  text = std::move(clean);
  return true;
}

bool Redactor::redact(Json& value) const {
  if (keys_.empty()) return false;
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

size_t Redactor::settledLength(std::string_view text) const {
  size_t settled = text.size();
  for (const std::string_view key : keys_) {
    const size_t earliest = text.size() - std::min(text.size(), key.size() - 1);
    for (size_t at = text.find(key.front(), earliest); at < settled;
         at = text.find(key.front(), at + 1)) {
      if (key.starts_with(text.substr(at))) settled = at;
    }
  }
  if (settled == text.size()) return settled;
  // The end of a whole key can look like the start of another. Never cut through the whole one.
  const auto spans = findKeys(text, keys_);
  for (size_t index = spans.size(); index-- > 0;) {
    if (spans[index].first < settled && settled < spans[index].second) settled = spans[index].first;
  }
  return settled;
}

std::string RedactingStream::feed(std::string_view piece) {
  std::string ready = std::exchange(held_, {});
  ready += piece;
  const size_t settled = redactor_->settledLength(ready);
  held_.assign(ready, settled);
  ready.resize(settled);
  return redactor_->redacted(std::move(ready));
}

std::string RedactingStream::finish() { return redactor_->redacted(std::exchange(held_, {})); }

}  // namespace lockstep::secrets
