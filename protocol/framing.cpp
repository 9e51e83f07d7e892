#include "protocol/framing.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "base/text.hpp"

namespace lockstep::protocol {
namespace {

constexpr size_t maxHeaderLineBytes = 8192;
constexpr size_t keptBufferBytes = size_t{1} << 20;
constexpr std::string_view lengthHeader = "content-length:";
constexpr std::string_view framingAdvice =
    R"(Each message must follow "Content-Length: <bytes>\r\n\r\n".)";

bool isHeaderName(std::string_view name) {
  return std::all_of(name.begin(), name.end(), [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '-' || letter == '_';
  });
}

}  // namespace

void FrameDecoder::feed(std::string_view bytes) {
  buffer_.erase(0, std::exchange(position_, 0));
  if (buffer_.empty() && buffer_.capacity() > keptBufferBytes) buffer_.shrink_to_fit();
  // Growing by steps would copy a large frame again and again. Untouched room costs no memory.
  if (buffer_.size() >= keptBufferBytes && buffer_.capacity() < limit_)
    buffer_.reserve(limit_ + keptBufferBytes);
  buffer_ += bytes;
}

/// `body` lies in the buffer, before `position_`. A large one gets the buffer itself, not a copy.
std::string FrameDecoder::takeBody(std::string_view body) {
  if (body.size() < largeFrameBytes) return std::string(body);
  const auto start = static_cast<size_t>(body.data() - buffer_.data());
  std::string taken = std::exchange(buffer_, std::string(unread()));
  position_ = 0;
  taken.resize(start + body.size());
  taken.erase(0, start);
  return taken;
}

std::optional<Frame> FrameDecoder::next() {
  return framing_ == Framing::lines ? nextLine() : nextWithHeaders();
}

Frame FrameDecoder::reject(std::string problem) {
  skipping_ = true;
  inHeaders_ = false;
  length_.reset();
  return {{}, std::move(problem)};
}

std::optional<Frame> FrameDecoder::nextLine() {
  while (true) {
    const std::string_view input = unread();
    const size_t end = input.find('\n', std::exchange(searched_, 0));
    if (!skipping_ && std::min(end, input.size()) > limit_) {
      return reject(fmt::format("A message is longer than the limit of {} bytes.", limit_));
    }
    if (end == std::string_view::npos) {
      (skipping_ ? position_ : searched_) += input.size();
      return std::nullopt;
    }
    position_ += end + 1;
    const std::string_view line = trim(input.substr(0, end));
    if (!std::exchange(skipping_, false) && !line.empty()) return Frame{takeBody(line), {}};
  }
}

std::optional<Frame> FrameDecoder::nextWithHeaders() {
  if (skipping_ && !skipToNextHeader()) return std::nullopt;
  while (!inBody_) {
    const std::string_view input = unread().substr(0, maxHeaderLineBytes);
    const size_t end = input.find('\n');
    // Judged before the line ends, since a client that sent bare JSON is now waiting for an answer.
    const bool tooLong = end == std::string_view::npos && input.size() == maxHeaderLineBytes;
    if (tooLong || !isHeaderName(input.substr(0, input.find_first_of(":\r\n")))) {
      ++position_;
      return reject(fmt::format("Expected a header. {}", framingAdvice));
    }
    if (end == std::string_view::npos) return std::nullopt;
    position_ += end + 1;
    if (std::optional<Frame> rejected = readHeader(trim(input.substr(0, end)))) return rejected;
  }
  const size_t length = length_.value_or(0);
  if (unread().size() < length) return std::nullopt;
  const std::string_view body = unread().substr(0, length);
  position_ += length;
  Frame frame{takeBody(body), {}, std::exchange(dropped_, {})};
  inBody_ = inHeaders_ = false;
  length_.reset();
  return frame;
}

std::optional<Frame> FrameDecoder::readHeader(std::string_view line) {
  if (line.empty()) {
    inBody_ = length_.has_value();
    if (inBody_ || !inHeaders_) return std::nullopt;
    return reject(fmt::format("The Content-Length header is missing. {}", framingAdvice));
  }
  inHeaders_ = true;
  if (line.find(':') == std::string_view::npos) {
    return reject(fmt::format("A header has no colon. {}", framingAdvice));
  }
  if (asciiLower(line.substr(0, lengthHeader.size())) != lengthHeader) return std::nullopt;
  const std::string_view digits = trim(line.substr(lengthHeader.size()));
  size_t length = 0;
  const auto [rest, error] = std::from_chars(digits.data(), digits.data() + digits.size(), length);
  if (error == std::errc::invalid_argument || rest != digits.data() + digits.size()) {
    return reject(fmt::format("Content-Length is not a number of bytes. {}", framingAdvice));
  }
  if (error != std::errc() || length > limit_) {
    return reject(fmt::format("The message is too large: {} bytes, and the limit is {} ({} MiB).",
                              firstLine(digits, 24), limit_, limit_ >> 20U));
  }
  length_ = length;
  return std::nullopt;
}

// The length of a bad frame cannot be trusted. A whole header line can: a JSON string cannot hold a
// raw line break, so none hides in a body.
bool FrameDecoder::skipToNextHeader() {
  constexpr size_t longestLengthLine = 64;
  while (true) {
    const std::string_view input = unread();
    const size_t end = input.find('\n');
    const size_t stop = std::min(end, input.size());
    const size_t start = stop - std::min(stop, longestLengthLine);
    if (end == std::string_view::npos) {
      drop(start);
      return false;
    }
    const std::string tail = asciiLower(input.substr(start, stop - start));
    const size_t header = tail.rfind(lengthHeader);
    if (header != std::string::npos && tail.find('"', header) == std::string::npos) {
      drop(start + header);
      skipping_ = false;
      return true;
    }
    drop(end + 1);
  }
}

void FrameDecoder::drop(size_t count) {
  // Room for a method and the longest URI, whichever end of the message they are at.
  constexpr size_t keptEndBytes = size_t{16} << 10;
  dropped_ += unread().substr(0, count);
  position_ += count;
  if (dropped_.size() > 2 * keptEndBytes) {
    dropped_.erase(keptEndBytes, dropped_.size() - (2 * keptEndBytes));
  }
}

std::string frameStart(Framing framing, size_t bodyBytes) {
  return framing == Framing::headers ? fmt::format("Content-Length: {}\r\n\r\n", bodyBytes) : "";
}

std::string_view frameEnd(Framing framing) { return framing == Framing::lines ? "\n" : ""; }

void appendFrame(std::string& out, Framing framing, std::string_view body) {
  out.append(frameStart(framing, body.size())).append(body).append(frameEnd(framing));
}

}  // namespace lockstep::protocol
