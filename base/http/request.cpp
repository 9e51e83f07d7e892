#include "base/http/request.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <utility>

#include "base/failure.hpp"
#include "base/text.hpp"

namespace lockstep {
namespace {

void requireOfRequest(bool satisfied, const char* complaint) {
  if (!satisfied) throw Failure(Fault::invalidArguments, complaint);
}

bool isToken(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
           std::string_view("!#$%&'*+-.^_`|~").find(letter) != std::string_view::npos;
  });
}

void requireNoControls(std::string_view line) {
  const auto isControl = [](unsigned char byte) {
    return (byte < ' ' && byte != '\t') || byte == 0x7F;
  };
  requireOfRequest(std::ranges::none_of(line, isControl), "A line has a control character.");
}

uint64_t parseLength(std::string_view digits, int base, const char* complaint) {
  uint64_t length = 0;
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, length, base);
  requireOfRequest(error == std::errc() && stop == end, complaint);
  return length;
}

void readRequestLine(HttpHead& head, std::string_view line) {
  const std::vector<std::string_view> words = split(line, ' ');
  requireOfRequest(words.size() == 3 && isToken(words[0]) && !words[1].empty() &&
                       line.find('\t') == std::string_view::npos &&
                       (words[2] == "HTTP/1.1" || words[2] == "HTTP/1.0"),
                   "That is not an HTTP/1 request.");
  head.method = words[0];
  head.target = words[1];
  head.version = words[2];
}

HttpHead::Header parseHeader(std::string_view line) {
  const size_t colon = line.find(':');
  requireOfRequest(colon != std::string_view::npos && isToken(line.substr(0, colon)),
                   "A header is not valid.");
  return {asciiLower(line.substr(0, colon)), std::string(trim(line.substr(colon + 1))),
          std::string(line)};
}

void readFraming(HttpHead& head) {
  constexpr const char* invalid = "The body's length is not valid.";
  bool framed = false;
  for (const HttpHead::Header& header : head.headers) {
    if (header.name != "content-length" && header.name != "transfer-encoding") continue;
    requireOfRequest(!std::exchange(framed, true), "The body's length is given twice.");
    head.chunked = header.name == "transfer-encoding";
    if (head.chunked) {
      requireOfRequest(asciiLower(header.value) == "chunked", invalid);
    } else {
      head.bodyBytes = parseLength(header.value, 10, invalid);
    }
  }
}

}  // namespace

HttpHead HttpHead::parse(std::string_view text) {
  HttpHead head;
  for (std::string_view line : split(text, '\n')) {
    if (line.ends_with('\r')) line.remove_suffix(1);
    requireNoControls(line);
    if (head.method.empty()) {
      readRequestLine(head, line);
    } else {
      head.headers.push_back(parseHeader(line));
    }
  }
  readFraming(head);
  return head;
}

std::string_view HttpHead::header(std::string_view lowerCaseName) const {
  const auto found = std::find_if(headers.rbegin(), headers.rend(),
                                  [&](const Header& one) { return one.name == lowerCaseName; });
  return found == headers.rend() ? std::string_view() : found->value;
}

HttpBodyDecoder::HttpBodyDecoder(const HttpHead& head)
    : chunked_(head.chunked), dataLeft_(head.bodyBytes) {
  if (!chunked_) next_ = dataLeft_ > 0 ? Part::data : Part::end;
}

std::string HttpBodyDecoder::take(std::string& input) {
  std::string body;
  std::string_view rest = input;
  while (!complete() && !rest.empty()) {
    if (next_ == Part::data) {
      const size_t count = std::min<uint64_t>(dataLeft_, rest.size());
      body += rest.substr(0, count);
      rest.remove_prefix(count);
      dataLeft_ -= count;
      if (dataLeft_ == 0) next_ = chunked_ ? Part::chunkEnd : Part::end;
      continue;
    }
    const size_t end = rest.substr(0, maxLineBytes).find("\r\n");
    if (end == std::string_view::npos) {
      requireOfRequest(rest.size() < maxLineBytes, "A line between chunks is over 8 KiB.");
      break;
    }
    readLine(rest.substr(0, end));
    rest.remove_prefix(end + 2);
  }
  input.erase(0, input.size() - rest.size());
  return body;
}

void HttpBodyDecoder::readLine(std::string_view line) {
  requireNoControls(line);
  if (next_ == Part::chunkSize) {
    dataLeft_ =
        parseLength(trim(line.substr(0, line.find(';'))), 16, "A chunk's size is not valid.");
    next_ = dataLeft_ > 0 ? Part::data : Part::trailer;
  } else if (next_ == Part::chunkEnd) {
    requireOfRequest(line.empty(), "A chunk is longer than its size says.");
    next_ = Part::chunkSize;
  } else if (line.empty()) {
    next_ = Part::end;
  }
}

}  // namespace lockstep
