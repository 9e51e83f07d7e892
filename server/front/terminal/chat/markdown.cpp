#include "server/front/terminal/chat/markdown.hpp"

#include <fmt/format.h>
#include <md4c.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>

#include "base/dynamic_library.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"

namespace lockstep::terminal {
namespace {

struct Md4c : DynamicLibrary {
  Md4c() : DynamicLibrary({"libmd4c.so.0", "libmd4c.0.dylib"}, "md4c") {}

  LOCKSTEP_LIBRARY_FUNCTION(parse, md_parse);
};

const Md4c* md4cIfInstalled() {
  static const Md4c* const library = []() -> const Md4c* {
    try {
      return &loaded<Md4c>();
    } catch (const Failure&) {
      return nullptr;
    }
  }();
  return library;
}

/// md4c has no table of entities. One that is not here is shown as it is written.
std::string_view entityText(std::string_view entity) {
  static const std::map<std::string_view, std::string_view> known = {
      {"&amp;", "&"},  {"&lt;", "<"},   {"&gt;", ">"},     {"&quot;", "\""}, {"&apos;", "'"},
      {"&#39;", "'"},  {"&#124;", "|"}, {"&nbsp;", " "},   {"&mdash;", "—"}, {"&ndash;", "–"},
      {"&rarr;", "→"}, {"&larr;", "←"}, {"&hellip;", "…"}, {"&copy;", "©"},  {"&times;", "×"}};
  const auto found = known.find(entity);
  return found == known.end() ? entity : found->second;
}

struct Table {
  /// The first is the header.
  std::vector<Lines> rows;
  std::vector<MD_ALIGN> alignments;

  /// The widest columns give way, and their cells wrap.
  Lines layOut(size_t columns) const {
    constexpr size_t gap = 2;
    constexpr size_t narrowest = 4;
    std::vector<size_t> widths(alignments.size(), 1);
    for (const Lines& row : rows) {
      for (size_t at = 0; at < std::min(row.size(), widths.size()); ++at)
        widths[at] = std::max(widths[at], std::min(row[at].width(), columns));
    }
    size_t total = std::accumulate(widths.begin(), widths.end(), gap * widths.size());
    for (; total > columns + gap && std::ranges::max(widths) > narrowest; --total)
      --*std::ranges::max_element(widths);

    Lines lines;
    for (const Lines& row : rows) {
      const size_t first = lines.size();
      size_t left = 0;
      for (size_t at = 0; at < std::min(row.size(), widths.size()); left += widths[at++] + gap) {
        const Lines pieces = row[at].wrapped(widths[at]);
        lines.resize(std::max(lines.size(), first + pieces.size()));
        for (size_t piece = 0; piece < pieces.size(); ++piece) {
          const size_t spare = widths[at] - std::min(widths[at], pieces[piece].width());
          size_t shift = alignments[at] == MD_ALIGN_RIGHT ? spare : 0;
          if (alignments[at] == MD_ALIGN_CENTER) shift = spare / 2;
          lines[first + piece].padTo(left + shift).add(pieces[piece]);
        }
      }
      if (first > 0) continue;
      Line& under = lines.emplace_back();
      for (const size_t width : widths)
        under.add(under.spans().empty() ? "" : "  ").add(rule(width));
    }
    return lines;
  }
};

/// Receives md4c's callbacks.
class MarkdownRenderer {
 public:
  MarkdownRenderer(std::string_view source, size_t columns, bool coloured)
      : columns_(columns), coloured_(coloured) {
    const Md4c* library = md4cIfInstalled();
    if (library == nullptr) {
      lines = linesOf(source, look::plain);
      settled = lines.size();
      return;
    }
    const MD_PARSER parser{
        .flags = MD_FLAG_TABLES | MD_FLAG_STRIKETHROUGH | MD_FLAG_TASKLISTS | MD_FLAG_NOHTML,
        .enter_block = relay<&MarkdownRenderer::enterBlock>,
        .leave_block = relay<&MarkdownRenderer::leaveBlock>,
        .enter_span = relay<&MarkdownRenderer::enterSpan>,
        .leave_span = relay<&MarkdownRenderer::leaveSpan>,
        .text = [](MD_TEXTTYPE type, const MD_CHAR* text, MD_SIZE size, void* self) {
          static_cast<MarkdownRenderer*>(self)->addText(type, {text, size});
          return 0;
        }};
    library->parse(source.data(), static_cast<MD_SIZE>(source.size()), &parser, this);
  }

  Lines lines;
  /// How many of them more lines of source could not change.
  size_t settled = 0;

 private:
  /// A quotation or a list item.
  struct Container {
    Line first;
    Line rest;
  };

  template <auto member, typename Type>
  static int relay(Type type, void* detail, void* self) {
    (static_cast<MarkdownRenderer*>(self)->*member)(type, detail);
    return 0;
  }

  void emit(const Line& content, bool whole = false) {
    constexpr size_t deepestShown = 12;
    Line line;
    Line hanging;
    for (size_t at = 0; at < std::min(containers_.size(), deepestShown); ++at) {
      line.add(std::exchange(containers_[at].first, containers_[at].rest));
      hanging.add(containers_[at].rest);
    }
    line.add(content);
    lines.push_back(whole ? line.keepWhole() : line.hang(hanging));
    separated_ = false;
  }

  void endLine(bool whole = false) {
    if (line_) emit(*line_, whole);
    line_.reset();
  }

  /// Lists get no blank lines, since a later item can change whether a list should have them.
  void startBlock() {
    endLine();
    settled = lines.size();
    if (!lines.empty() && numbers_.empty() && !separated_) emit(Line());
    separated_ = true;
  }

  void startItem(const MD_BLOCK_LI_DETAIL& item) {
    startBlock();
    std::optional<unsigned>& number = numbers_.back();
    Line marker(number ? fmt::format("{}. ", (*number)++) : "• ", look::cyan);
    if (item.is_task != 0) marker.add(item.task_mark == ' ' ? "[ ] " : "[x] ");
    containers_.push_back({marker, Line().padTo(marker.width())});
  }

  void enterBlock(MD_BLOCKTYPE type, void* detail) {
    switch (type) {
      case MD_BLOCK_DOC:
      case MD_BLOCK_THEAD:
      case MD_BLOCK_TBODY: return;
      case MD_BLOCK_LI: return startItem(*static_cast<MD_BLOCK_LI_DETAIL*>(detail));
      case MD_BLOCK_TR: table_.rows.emplace_back(); return;
      case MD_BLOCK_TH:
        table_.alignments.push_back(static_cast<MD_BLOCK_TD_DETAIL*>(detail)->align);
        looks_ = {look::bold};
        return;
      case MD_BLOCK_TD: return;
      default: startBlock();
    }
    if (type == MD_BLOCK_QUOTE) {
      containers_.push_back({Line("│ ", look::dim), Line("│ ", look::dim)});
    } else if (type == MD_BLOCK_UL) {
      numbers_.emplace_back();
    } else if (type == MD_BLOCK_OL) {
      numbers_.emplace_back(static_cast<MD_BLOCK_OL_DETAIL*>(detail)->start);
    } else if (type == MD_BLOCK_H) {
      const bool top = static_cast<MD_BLOCK_H_DETAIL*>(detail)->level == 1;
      looks_ = {top ? look::bold | look::underline : look::bold};
    } else if (type == MD_BLOCK_HR) {
      emit(rule(columns_ / 2));
    } else if (type == MD_BLOCK_CODE) {
      const MD_ATTRIBUTE& language = static_cast<MD_BLOCK_CODE_DETAIL*>(detail)->lang;
      emit(Line("┌─ ", look::dim).add({language.text, language.size}, look::dim));
      inCode_ = true;
    }
  }

  void leaveBlock(MD_BLOCKTYPE type, void* /*detail*/) {
    looks_ = {look::plain};
    if (type == MD_BLOCK_TH || type == MD_BLOCK_TD)
      table_.rows.back().push_back(std::exchange(line_, {}).value_or(Line()));
    endLine(inCode_);
    if (type == MD_BLOCK_QUOTE || type == MD_BLOCK_LI) {
      containers_.pop_back();
    } else if (type == MD_BLOCK_UL || type == MD_BLOCK_OL) {
      numbers_.pop_back();
    } else if (type == MD_BLOCK_CODE) {
      inCode_ = false;
      settled = lines.size();
      emit(Line("└─", look::dim));
    } else if (type == MD_BLOCK_TABLE) {
      const size_t room = columns_ - std::min(columns_ / 2, containers_.size() * 3);
      for (const Line& line : std::exchange(table_, {}).layOut(room)) emit(line);
    }
  }

  void enterSpan(MD_SPANTYPE type, void* /*detail*/) {
    static const std::map<MD_SPANTYPE, Look> looks = {{MD_SPAN_EM, look::italic},
                                                      {MD_SPAN_STRONG, look::bold},
                                                      {MD_SPAN_CODE, look::cyan},
                                                      {MD_SPAN_DEL, look::struck}};
    const auto known = looks.find(type);
    looks_.push_back(looks_.back() | (known == looks.end() ? look::underline : known->second));
    if (!coloured_) markPlainly(type);
    if (type == MD_SPAN_A) label_.clear();
  }

  void leaveSpan(MD_SPANTYPE type, void* detail) {
    if (!coloured_) markPlainly(type);
    if (looks_.size() > 1) looks_.pop_back();
    if (type != MD_SPAN_A && type != MD_SPAN_IMG) return;
    const MD_ATTRIBUTE& target = type == MD_SPAN_A ? static_cast<MD_SPAN_A_DETAIL*>(detail)->href
                                                   : static_cast<MD_SPAN_IMG_DETAIL*>(detail)->src;
    const std::string_view address(target.text, target.size);
    if (!address.empty() && address != label_) put(fmt::format(" ({})", address), look::dim);
  }

  void markPlainly(MD_SPANTYPE type) {
    if (type == MD_SPAN_CODE) put("`", look::plain);
    if (type == MD_SPAN_DEL) put("~~", look::plain);
  }

  void put(std::string_view text, Look look) { (line_ ? *line_ : line_.emplace()).add(text, look); }

  void addText(MD_TEXTTYPE type, std::string_view text) {
    if (type == MD_TEXT_BR || type == MD_TEXT_SOFTBR || (inCode_ && text == "\n")) {
      put("", look::plain);
      return endLine(inCode_);
    }
    if (type == MD_TEXT_ENTITY) text = entityText(text);
    label_ += text;
    put(text, looks_.back());
  }

  size_t columns_;
  bool coloured_;
  std::optional<Line> line_;
  std::vector<Look> looks_ = {look::plain};
  std::vector<Container> containers_;
  /// The next number of each open list; nothing for one with bullets.
  std::vector<std::optional<unsigned>> numbers_;
  Table table_;
  /// The text since the last link began.
  std::string label_;
  bool inCode_ = false;
  bool separated_ = false;
};

Lines slice(Lines lines, size_t from, size_t to) {
  lines.resize(std::min(to, lines.size()));
  lines.erase(lines.begin(), lines.begin() + static_cast<ptrdiff_t>(std::min(from, lines.size())));
  return lines;
}

}  // namespace

Lines MarkdownStream::takeSettled() {
  // Each piece means parsing all again, so a very long reply is cut into several documents.
  constexpr size_t longestDocument = size_t{128} << 10;
  // Half a line may yet turn out to be something else.
  const size_t whole = source_.rfind('\n') + 1;
  if (whole == std::exchange(settledBytes_, whole)) return {};
  MarkdownRenderer rendered(std::string_view(source_).substr(0, whole), columns_, coloured_);
  if (whole > longestDocument) {
    source_.erase(0, std::exchange(settledBytes_, 0));
    return slice(std::move(rendered.lines), std::exchange(takenLines_, 0), SIZE_MAX);
  }
  const size_t from = std::exchange(takenLines_, std::max(takenLines_, rendered.settled));
  return slice(std::move(rendered.lines), from, takenLines_);
}

Lines MarkdownStream::rest() const {
  if (source_.empty()) return {};
  return slice(MarkdownRenderer(source_, columns_, coloured_).lines, takenLines_, SIZE_MAX);
}

}  // namespace lockstep::terminal
