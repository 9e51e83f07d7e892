#include "server/commands/output.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "base/text.hpp"

namespace lockstep::commands {
namespace {

/// How many bytes the character that starts with this one has. 1 means a continuation, 0 ASCII.
size_t leadingOnes(char byte) {
  return static_cast<size_t>(std::countl_one(static_cast<unsigned char>(byte)));
}

constexpr size_t longestCharacter = 4;

/// Removes and returns a last character that lacks its end.
std::string takeUnfinished(std::string& bytes) {
  for (size_t back = 1; back < longestCharacter && back <= bytes.size(); ++back) {
    const size_t length = leadingOnes(bytes[bytes.size() - back]);
    if (length == 1) continue;
    if (length <= back || length > longestCharacter) break;
    std::string unfinished = bytes.substr(bytes.size() - back);
    bytes.resize(bytes.size() - back);
    return unfinished;
  }
  return {};
}

}  // namespace

void OutputBuffer::add(std::string_view bytes) {
  const size_t forHead = std::min(bytes.size(), headBytes - head_.size());
  head_.append(bytes.substr(0, forHead));
  bytes.remove_prefix(forHead);

  const size_t excess = std::max(tail_.size() + bytes.size(), tailBytes) - tailBytes;
  const size_t fromTail = std::min(excess, tail_.size());
  tail_.erase(0, fromTail);
  tail_.append(bytes.substr(excess - fromTail));
  dropped_ += excess;
}

void OutputBuffer::shrinkTo(size_t bytes) {
  const size_t size = head_.size() + tail_.size();
  if (size <= bytes) return;
  const size_t forHead = bytes * headBytes / (headBytes + tailBytes);
  tail_ = (head_ + tail_).substr(size - (bytes - forHead));
  head_.resize(forHead);
  dropped_ += size - bytes;
}

OutputBuffer::Text OutputBuffer::take(bool more, size_t mostBytes) {
  shrinkTo(mostBytes);
  std::string bytes = std::exchange(head_, {});
  std::string_view tail = tail_;
  Text result{.dropped = std::exchange(dropped_, 0)};
  if (result.dropped > 0) {
    // The cut must not make good text look damaged.
    result.dropped += takeUnfinished(bytes).size();
    for (size_t cut = 1; cut < longestCharacter && leadingOnes(tail.front()) == 1; ++cut) {
      tail.remove_prefix(1);
      ++result.dropped;
    }
    result.headLines = static_cast<size_t>(std::ranges::count(bytes, '\n'));
    result.tailLines = static_cast<size_t>(std::ranges::count(tail, '\n'));
    bytes += fmt::format("\n[... {}{}", result.dropped, leftOut);
  }
  bytes += tail;
  tail_.clear();
  if (more) head_ = takeUnfinished(bytes);
  result.repaired = !isValidUtf8(bytes);
  result.text = result.repaired ? toValidUtf8(bytes) : std::move(bytes);
  return result;
}

std::string LiveOutput::feed(std::string_view bytes, Clock::time_point now) {
  constexpr std::chrono::milliseconds refillPeriod(100);
  constexpr size_t refillBytes = size_t{64} << 10;
  if (now - refilled_ >= refillPeriod) {
    refilled_ = now;
    allowance_ = std::max({allowance_, refillBytes, bytes.size()});
  }
  if (bytes.size() > allowance_) {
    allowance_ = 0;
    skipped_ += bytes.size() + std::exchange(unfinished_, {}).size();
    return {};
  }
  allowance_ -= bytes.size();
  std::string piece = skippedNote().append(unfinished_).append(bytes);
  unfinished_ = takeUnfinished(piece);
  return toValidUtf8(piece);
}

std::string LiveOutput::finish() { return skippedNote() + toValidUtf8(unfinished_); }

std::string LiveOutput::skippedNote() {
  if (skipped_ == 0) return {};
  return fmt::format("\n[... {} bytes not shown ...]\n", std::exchange(skipped_, 0));
}

}  // namespace lockstep::commands
