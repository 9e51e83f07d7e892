#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

/// The parser of HTTP/1 requests, for the web page's server, the key proxy and the sandbox's proxy.
/// It throws `invalidArguments` for anything that another HTTP parser might read differently.
namespace lockstep {

/// A request up to its blank line.
struct HttpHead {
  struct Header {
    /// In lower case.
    std::string name;
    std::string value;
    /// The whole line as it came, for a proxy to pass on.
    std::string line;
  };

  std::string method;
  std::string target;
  /// "HTTP/1.1" or "HTTP/1.0".
  std::string version;
  std::vector<Header> headers;
  /// From `Content-Length`. It is 0 for a chunked body.
  uint64_t bodyBytes = 0;
  bool chunked = false;

  /// `text` leaves out the blank line.
  static HttpHead parse(std::string_view text);

  /// The last header of this name, or empty.
  std::string_view header(std::string_view lowerCaseName) const;
};

/// Finds a request's body in the bytes that follow its head, as they arrive.
class HttpBodyDecoder {
 public:
  /// The limit for a chunk's size line and for each trailer.
  static constexpr size_t maxLineBytes = size_t{8} << 10;

  explicit HttpBodyDecoder(const HttpHead& head);

  /// Removes from `input` as much of the body as is there, and returns it without its framing.
  /// Trailers are dropped. What follows the body stays in `input`.
  std::string take(std::string& input);
  bool complete() const { return next_ == Part::end; }

 private:
  enum class Part { data, chunkSize, chunkEnd, trailer, end };

  void readLine(std::string_view line);

  bool chunked_;
  uint64_t dataLeft_;
  Part next_ = Part::chunkSize;
};

}  // namespace lockstep
