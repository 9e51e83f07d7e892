#include "server/tools/source_text.hpp"

#include <algorithm>
#include <cctype>

#include "base/text.hpp"
#include "server/edits/excerpt.hpp"
#include "workspace/text/decoding.hpp"
#include "workspace/text/lines.hpp"

namespace lockstep::tools {
namespace {

bool isIdentifierByte(char byte) {
  const auto value = static_cast<unsigned char>(byte);
  return std::isalnum(value) != 0 || byte == '_' || value >= 0x80U;
}

}  // namespace

SourceText::SourceText(const workspace::FileState& state, const workspace::Counting& counting)
    : encoding_(counting.encoding) {
  const workspace::Decoded decoded =
      edits::decodeVersion(state, edits::requireContent(state).bytes());
  workspace::requireText(decoded.text(), state.path.name);
  text_ = workspace::withoutBom(decoded.text());
  for (size_t at = 0; at != std::string::npos; at = workspace::nextLineStart(text_, at, counting))
    lineStarts_.push_back(at);
}

std::string_view SourceText::line(size_t index) const {
  if (index >= lineStarts_.size()) return {};
  const size_t end = index + 1 < lineStarts_.size() ? lineStarts_[index + 1] : text_.size();
  const std::string_view whole =
      std::string_view(text_).substr(lineStarts_[index], end - lineStarts_[index]);
  return whole.substr(0, whole.find_last_not_of("\r\n") + 1);
}

std::optional<size_t> SourceText::offsetOf(workspace::Position position) const {
  if (position.line == lineStarts_.size() && position.character == 0) return text_.size();
  if (position.line >= lineStarts_.size()) return std::nullopt;
  const std::string_view bytes = line(position.line);
  size_t offset = 0;
  size_t units = 0;
  while (offset < bytes.size() && units < position.character) {
    // To an editor a stray byte is one character.
    const size_t length = utf8CharacterLength(bytes.substr(offset));
    units += workspace::unitsIn(length == 0 ? "é" : bytes.substr(offset, length), encoding_);
    offset += std::max<size_t>(length, 1);
  }
  if (units > position.character) return std::nullopt;
  return lineStarts_[position.line] + offset;
}

workspace::Position SourceText::positionOf(size_t offset) const {
  const auto start = std::prev(std::ranges::upper_bound(lineStarts_, offset));
  const std::string before = workspace::decodeStrays(
      std::string_view(text_).substr(*start, offset - *start), workspace::StrayBytes::latin1);
  return {static_cast<size_t>(start - lineStarts_.begin()), workspace::unitsIn(before, encoding_)};
}

std::optional<size_t> SourceText::findWord(std::string_view word, size_t from) const {
  for (size_t at = text_.find(word, from); at != std::string::npos; at = text_.find(word, at + 1)) {
    const size_t end = at + word.size();
    if ((at == 0 || !isIdentifierByte(text_[at - 1])) &&
        (end == text_.size() || !isIdentifierByte(text_[end]))) {
      return at;
    }
  }
  return std::nullopt;
}

}  // namespace lockstep::tools
