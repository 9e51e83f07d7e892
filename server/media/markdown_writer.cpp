#include "server/media/markdown_writer.hpp"

#include "base/text.hpp"

namespace lockstep::media {

void MarkdownWriter::words(std::string_view text) {
  while (!text.empty()) {
    const size_t length = std::min(text.find_first_of(" \t\r\n\f"), text.size());
    if (length > 0) verbatim(text.substr(0, length));
    space_ = length < text.size();
    text.remove_prefix(std::min(length + 1, text.size()));
  }
}

void MarkdownWriter::verbatim(std::string_view text) {
  if (begun_ && breaks_ > 0) text_ += '\n';
  if (begun_ && breaks_ > 1) {
    for (const Indent& one : indents_) text_ += one.begun ? trim(one.rest) : "";
    text_ += '\n';
  }
  if (!begun_ || breaks_ > 0) {
    for (Indent& one : indents_) {
      text_ += one.begun ? one.rest : one.first;
      one.begun = true;
    }
  } else if (space_) {
    text_ += ' ';
  }
  text_ += text;
  begun_ = true;
  breaks_ = 0;
  space_ = false;
}

void MarkdownWriter::indent(std::string first, std::string rest) {
  lineBreak();
  indents_.push_back({std::move(first), std::move(rest)});
}

}  // namespace lockstep::media
