#include "server/http/sse.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <utility>

#include "base/failure.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"

namespace lockstep::http {

void SseParser::feed(std::string_view bytes, const Handler& handler) {
  // Each kind of line end is searched for again only once it is passed, which keeps this linear.
  size_t lineFeed = bytes.find('\n');
  size_t carriageReturn = bytes.find('\r');
  size_t start = 0;
  while (start < bytes.size()) {
    if (std::exchange(afterCarriageReturn_, false) && bytes[start] == '\n') ++start;
    if (lineFeed < start) lineFeed = bytes.find('\n', start);
    if (carriageReturn < start) carriageReturn = bytes.find('\r', start);
    const size_t end = std::min({lineFeed, carriageReturn, bytes.size()});
    const std::string_view piece = bytes.substr(start, end - start);
    requireRoom(piece.size());
    if (end == bytes.size()) {
      partialLine_ += piece;
      return;
    }
    afterCarriageReturn_ = end == carriageReturn;
    start = end + 1;
    if (partialLine_.empty()) {
      takeLine(piece, handler);
    } else {
      takeLine(std::exchange(partialLine_, {}).append(piece), handler);
    }
  }
}

void SseParser::finish(const Handler& handler) {
  takeLine(std::exchange(partialLine_, {}), handler);
  takeLine({}, handler);
}

void SseParser::takeLine(std::string_view line, const Handler& handler) {
  if (std::exchange(atStart_, false) && line.starts_with(utf8Bom)) {
    line.remove_prefix(utf8Bom.size());
  }
  if (line.empty()) {
    const ScopeExit reset([this] {
      type_.clear();
      data_.clear();
    });
    if (!data_.empty()) handler({type_, {data_.data(), data_.size() - 1}});
    return;
  }
  const std::string_view field = line.substr(0, line.find(':'));
  std::string_view value = line.substr(std::min(field.size() + 1, line.size()));
  if (value.starts_with(' ')) value.remove_prefix(1);
  if (field == "data") {
    data_.append(value).push_back('\n');
  } else if (field == "event") {
    type_ = value;
  } else if (field == "id" && value.find('\0') == std::string_view::npos) {
    lastEventId_ = value;
  } else if (field == "retry") {
    uint32_t wait = 0;
    const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), wait);
    if (error == std::errc() && end == value.data() + value.size()) retry_.emplace(wait);
  }
}

void SseParser::requireRoom(size_t more) const {
  if (data_.size() + partialLine_.size() + more > maxEventBytes) {
    throw Failure(Fault::tooLarge, fmt::format("An event in the stream is over {} MiB, so none of "
                                               "it was used. Ask for less at a time.",
                                               maxEventBytes >> 20));
  }
}

}  // namespace lockstep::http
