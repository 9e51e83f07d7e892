#include "workspace/documents/translation.hpp"

#include <algorithm>
#include <unordered_map>

#include "base/text.hpp"
#include "workspace/documents/text.hpp"
#include "workspace/text/charset.hpp"
#include "workspace/text/diff.hpp"

namespace lockstep::workspace {
namespace {

/// Decoders disagree on how many U+FFFD a run of stray bytes is worth.
std::string withSingleReplacements(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const bool repeat =
        text.starts_with(replacementCharacter) && result.ends_with(replacementCharacter);
    if (!repeat) result += text.front();
    text.remove_prefix(repeat ? replacementCharacter.size() : 1);
  }
  return result;
}

bool isOwnNewlineMore(std::string_view longer, std::string_view shorter) {
  return longer.size() == shorter.size() + 1 && longer.ends_with('\n') &&
         !shorter.ends_with('\n') && longer.starts_with(shorter);
}

bool sameLines(std::string_view text, std::string_view decoded, FinalNewline finalNewline) {
  const std::string left = withEndings(text, "\n");
  const std::string right = withEndings(decoded, "\n");
  return left == right || (finalNewline == FinalNewline::editors &&
                           (isOwnNewlineMore(left, right) || isOwnNewlineMore(right, left)));
}

/// Decodes the lines that are not UTF-8: as the buffer already shows them, where it does.
std::string decodeLike(std::string_view after, std::string_view before, std::string_view text) {
  const StrayBytes stray = strayBytesIn(text, before).value_or(StrayBytes::latin1);
  const Lines fileLines = splitLines(before);
  const Lines bufferLines = splitLines(text);
  std::unordered_map<std::string_view, std::string_view> shown;
  for (size_t line = 0; line < std::min(fileLines.size(), bufferLines.size()); ++line) {
    shown.emplace(withoutEnding(fileLines[line]), withoutEnding(bufferLines[line]));
  }
  std::string result;
  for (const std::string_view line : splitLines(after)) {
    const auto known = shown.find(withoutEnding(line));
    result += known == shown.end() ? decodeStrays(withoutEnding(line), stray)
                                   : std::string(known->second);
    result += endingOf(line);
  }
  return result;
}

/// Turns offsets, asked for in rising order, into positions.
class PositionFinder {
 public:
  PositionFinder(std::string_view text, const Counting& counting)
      : text_(text), counting_(counting), nextLine_(nextLineStart(text, 0, counting)) {}

  Position at(size_t offset) {
    while (nextLine_ <= offset) {
      position_ = {position_.line + 1, 0};
      offset_ = nextLine_;
      nextLine_ = nextLineStart(text_, offset_, counting_);
    }
    position_.character += unitsIn(text_.substr(offset_, offset - offset_), counting_.encoding);
    offset_ = offset;
    return position_;
  }

 private:
  std::string_view text_;
  Counting counting_;
  size_t nextLine_;
  size_t offset_ = 0;
  Position position_;
};

}  // namespace

std::optional<StrayBytes> strayBytesIn(std::string_view text, std::string_view bytes) {
  if (isValidUtf8(Decoded(bytes).text())) return std::nullopt;
  return text.find(replacementCharacter) == std::string_view::npos ? StrayBytes::latin1
                                                                   : StrayBytes::replaced;
}

bool agrees(std::string_view text, std::string_view bytes, FinalNewline finalNewline) {
  const Decoded file(bytes);
  text = withoutBom(text);
  bytes = withoutBom(file.text());
  if (text == bytes || sameLines(text, bytes, finalNewline)) return true;
  const std::optional<StrayBytes> stray = strayBytesIn(text, bytes);
  if (!stray) return false;
  if (stray == StrayBytes::replaced) {
    return sameLines(withSingleReplacements(text), withSingleReplacements(toValidUtf8(bytes)),
                     finalNewline);
  }
  std::string latin1;
  for (const char byte : bytes) latin1 += decodeByte(byte, StrayBytes::latin1);
  return sameLines(text, latin1, finalNewline) ||
         sameLines(text, decodeStrays(bytes, StrayBytes::latin1), finalNewline);
}

bool showsLatin1(const Document& document) {
  const Baseline& baseline = document.baseline;
  if (!baseline.disk || !baseline.text) return false;
  const std::string text = baseline.text->toString();
  return strayBytesIn(text, *baseline.disk) == StrayBytes::latin1 &&
         agrees(text, *baseline.disk, FinalNewline::editors);
}

std::string bytesOfBuffer(std::string_view text, std::string_view disk) {
  if (const Decoded file(disk); !file.charset().empty()) {
    return file.encode(bytesOfBuffer(text, file.text()));
  }
  std::string bytes(disk.starts_with(utf8Bom) && !text.starts_with(utf8Bom) ? utf8Bom : "");
  const Endings onDisk = endingsOf(disk);
  if (onDisk == Endings::crlf) return bytes + withEndings(text, "\r\n");
  if (onDisk == Endings::lf && endingsOf(text) == Endings::crlf) {
    return bytes + withEndings(text, "\n");
  }
  return bytes.append(text);
}

std::string bufferTextFor(std::string_view after, std::string_view before, std::string_view text) {
  const Decoded newFile(after);
  const Decoded oldFile(before);
  after = newFile.text();
  before = oldFile.text();
  const bool showsBom = text.starts_with(utf8Bom) && after.starts_with(utf8Bom);
  after = withoutBom(after);
  before = withoutBom(before);
  text = withoutBom(text);
  std::string result = isValidUtf8(after) && isValidUtf8(before) ? std::string(after)
                                                                 : decodeLike(after, before, text);
  const Endings inBuffer = endingsOf(text);
  const std::string_view ending = inBuffer == Endings::crlf ? "\r\n" : "\n";
  if (inBuffer != endingsOf(before) && (inBuffer == Endings::lf || inBuffer == Endings::crlf)) {
    result = withEndings(result, ending);
  }
  if (text.ends_with('\n') && !before.ends_with('\n') && !result.ends_with('\n')) result += ending;
  if (!text.ends_with('\n') && before.ends_with('\n')) result.resize(withoutEnding(result).size());
  return showsBom ? std::string(utf8Bom) + result : result;
}

std::vector<TextEdit> editsBetween(std::string_view from, std::string_view to,
                                   const Counting& counting) {
  const Lines oldLines = splitLines(from);
  const Lines newLines = splitLines(to);
  PositionFinder positions(from, counting);
  std::vector<TextEdit> edits;
  const auto add = [&](LineSpan before, LineSpan after) {
    const std::string_view removed = joined(oldLines, before.start, before.end());
    const std::string_view added = joined(newLines, after.start, after.end());
    if (removed == added) return;
    const SharedEnds shared(removed, added);
    const size_t offset = joined(oldLines, 0, before.start).size() + shared.head;
    const Position start = positions.at(offset);
    const Position end = positions.at(offset + shared.middleOf(removed).size());
    edits.push_back({{start, end}, std::string(shared.middleOf(added))});
  };
  for (const auto& [before, after] : diffLines(oldLines, newLines)) {
    if (before.count != after.count) {
      add(before, after);
      continue;
    }
    for (size_t line = 0; line < before.count; ++line) {
      add({before.start + line, 1}, {after.start + line, 1});
    }
  }
  return edits;
}

}  // namespace lockstep::workspace
