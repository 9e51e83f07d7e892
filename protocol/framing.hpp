#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace lockstep::protocol {

enum class Framing {
  /// LSP's `Content-Length` headers.
  headers,
  /// One message a line, as ACP and MCP have it.
  lines,
};

inline constexpr size_t maxFrameBytes = size_t{64} << 20;
/// Frames of this size and more are parsed and serialised on the thread pool.
inline constexpr size_t largeFrameBytes = size_t{256} << 10;

/// A message's bytes, or what was wrong with its framing.
struct Frame {
  std::string body;
  std::optional<std::string> problem;
  /// The start and the end of the input that was dropped before it, with `headers` framing.
  std::string dropped;
};

/// Cuts a byte stream into frames. After a problem it drops input up to the next frame, so one bad
/// frame gives one error, and an oversized one is never held.
class FrameDecoder {
 public:
  explicit FrameDecoder(Framing framing, size_t limit = maxFrameBytes)
      : framing_(framing), limit_(limit) {}

  void feed(std::string_view bytes);
  /// Nothing until more is fed.
  std::optional<Frame> next();

 private:
  std::optional<Frame> nextLine();
  std::optional<Frame> nextWithHeaders();
  std::optional<Frame> readHeader(std::string_view line);
  bool skipToNextHeader();
  std::string takeBody(std::string_view body);
  void drop(size_t count);
  Frame reject(std::string problem);
  std::string_view unread() const { return std::string_view(buffer_).substr(position_); }

  Framing framing_;
  size_t limit_;
  std::string buffer_;
  size_t position_ = 0;
  /// How much of the unread input is known to hold no newline.
  size_t searched_ = 0;
  std::string dropped_;
  std::optional<size_t> length_;
  bool inHeaders_ = false;
  bool inBody_ = false;
  bool skipping_ = false;
};

/// What goes before a body of that size, and what goes after it.
std::string frameStart(Framing framing, size_t bodyBytes);
std::string_view frameEnd(Framing framing);
void appendFrame(std::string& out, Framing framing, std::string_view body);

}  // namespace lockstep::protocol
