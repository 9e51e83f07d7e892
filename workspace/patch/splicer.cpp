#include "workspace/patch/splicer.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "workspace/patch/file_patch.hpp"
#include "workspace/text/diff.hpp"

namespace lockstep::workspace {

Splicer::Splicer(std::string_view bytes, StrayBytes stray) : bytes_(bytes) {
  size_t at = bytes.size() - withoutBom(bytes).size();
  anchors_.push_back({0, at});
  if (bytes.find('\r') == std::string_view::npos && isValidUtf8(bytes)) {
    view_ = bytes.substr(at);
    return;
  }
  view_.reserve(bytes.size());
  while (at < bytes.size()) {
    const std::string_view rest = bytes.substr(at);
    const bool crlf = rest.starts_with("\r\n");
    if (const size_t length = utf8CharacterLength(rest); length != 0 && !crlf) {
      view_ += rest.substr(0, length);
      at += length;
      continue;
    }
    view_ += crlf ? "\n" : decodeByte(rest.front(), stray);
    at += crlf ? 2 : 1;
    anchors_.push_back({view_.size(), at});
  }
}

size_t Splicer::byteOffset(size_t inView) const {
  const auto next = std::partition_point(anchors_.begin(), anchors_.end(),
                                         [&](const Anchor& at) { return at.inView <= inView; });
  const Anchor& anchor = *(next - 1);
  return anchor.inBytes + (inView - anchor.inView);
}

/// Lines added between others take the ending of the one above; a line that is split keeps its own.
std::string_view Splicer::endingNear(size_t offset, bool wholeLines) const {
  const std::string_view above = bytes_.substr(0, offset);
  if (wholeLines && above.ends_with('\n')) return endingOf(above);
  size_t newline = bytes_.find('\n', offset);
  if (newline == std::string_view::npos) newline = above.rfind('\n');
  return newline == std::string_view::npos ? "\n" : endingOf(bytes_.substr(0, newline + 1));
}

void Splicer::splice(size_t offset, std::string_view removed, std::string_view added) {
  const SharedEnds shared(removed, added);
  const size_t from = byteOffset(offset + shared.head);
  const size_t to = byteOffset(offset + removed.size() - shared.tail);
  const std::string_view text = shared.middleOf(added);
  result_ += bytes_.substr(copied_, from - copied_);
  if (text.find('\n') == std::string_view::npos || endingNear(from, removed.empty()) == "\n") {
    result_ += text;
  } else {
    result_ += withEndings(text, "\r\n");
  }
  copied_ = to;
}

void Splicer::replace(size_t offset, size_t length, std::string_view text) {
  const Lines oldLines = splitLines(view().substr(offset, length));
  const Lines newLines = splitLines(text);
  const auto spliceLines = [&](LineSpan before, LineSpan after) {
    splice(offset + joined(oldLines, 0, before.start).size(),
           joined(oldLines, before.start, before.end()),
           joined(newLines, after.start, after.end()));
  };
  for (const auto& [before, after] : diffLines(oldLines, newLines)) {
    if (before.count != after.count) {
      spliceLines(before, after);
      continue;
    }
    for (size_t line = 0; line < before.count; ++line) {
      spliceLines({before.start + line, 1}, {after.start + line, 1});
    }
  }
}

std::string Splicer::finish() {
  result_ += bytes_.substr(copied_);
  // A model that saw the BOM in a diff may write it again.
  const auto hasTwo = [](std::string_view text) { return withoutBom(text).starts_with(utf8Bom); };
  if (hasTwo(result_) && !hasTwo(bytes_)) result_.erase(0, utf8Bom.size());
  return std::move(result_);
}

std::string asView(std::string_view text) { return withEndings(withoutBom(text), "\n"); }

std::string applyWhole(std::string_view bytes, std::string_view text) {
  if (text.find("\r\n") != std::string_view::npos || bytes.empty()) {
    if (!bytes.starts_with(utf8Bom)) return std::string(text);
    return std::string(utf8Bom).append(withoutBom(text));
  }
  const bool replaced = text.find(replacementCharacter) != std::string_view::npos;
  Splicer splicer(bytes, replaced ? StrayBytes::replaced : StrayBytes::latin1);
  splicer.replace(0, splicer.view().size(), withoutBom(text));
  return splicer.finish();
}

}  // namespace lockstep::workspace
