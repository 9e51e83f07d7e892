#include <fmt/format.h>

#include "base/text.hpp"
#include "workspace/patch/file_patch.hpp"
#include "workspace/text/lines.hpp"

namespace lockstep::workspace {
namespace {

constexpr std::string_view beginMarker = "*** Begin Patch";
constexpr std::string_view endMarker = "*** End Patch";
constexpr std::string_view endOfFileMarker = "*** End of File";

std::optional<std::string> valueAfter(std::string_view line, std::string_view header) {
  line = trim(line);
  if (!line.starts_with(header)) return std::nullopt;
  return std::string(trim(line.substr(header.size())));
}

class EnvelopeParser {
 public:
  explicit EnvelopeParser(std::string_view patch) : lines_(splitLines(trim(patch))) {
    for (std::string_view& line : lines_) line = withoutEnding(line);
    const std::string_view first = lines_.size() < 2 ? "" : trim(lines_.front());
    if ((first == "<<EOF" || first == "<<'EOF'" || first == "<<\"EOF\"") &&
        trim(lines_.back()) == "EOF") {
      lines_.pop_back();
      ++next_;
    }
  }

  std::vector<FilePatch> parse() {
    if (done() || trim(line()) != beginMarker) reject(fmt::format("must be `{}`", beginMarker));
    if (++next_; done() || trim(lines_.back()) != endMarker) {
      throw Failure(Fault::invalidArguments,
                    fmt::format("The last line of the patch must be `{}`.", endMarker));
    }
    lines_.pop_back();
    std::vector<FilePatch> patches;
    while (skipBlankLines()) patches.push_back(operation());
    if (patches.empty()) {
      throw Failure(Fault::invalidArguments, "The patch is empty: it names no file.");
    }
    return patches;
  }

  /// Those that `parse` has come to.
  const std::vector<std::string>& paths() const { return paths_; }

 private:
  bool done() const { return next_ >= lines_.size(); }
  std::string_view line() const { return lines_[next_]; }

  bool skipBlankLines() {
    while (!done() && trim(line()).empty()) ++next_;
    return !done();
  }

  [[noreturn]] void reject(std::string_view complaint) const {
    throw Failure(Fault::invalidArguments,
                  fmt::format("Line {} of the patch{} {}.", next_ + 1,
                              done() ? "" : ", `" + firstLine(line(), 80) + "`,", complaint));
  }

  std::optional<std::string> header(std::string_view name) {
    std::optional<std::string> path = done() ? std::nullopt : valueAfter(line(), name);
    if (path && path->empty()) reject("needs a path");
    if (!path) return path;
    ++next_;
    paths_.push_back(*path);
    return path;
  }

  FilePatch operation() {
    if (std::optional<std::string> path = header("*** Add File:")) {
      FilePatch::Whole whole;
      for (; !done() && line().starts_with('+'); ++next_) {
        whole.text.append(line().substr(1)).push_back('\n');
      }
      return {std::move(*path), std::move(whole)};
    }
    if (std::optional<std::string> path = header("*** Delete File:")) {
      return {std::move(*path), FilePatch::Delete()};
    }
    std::optional<std::string> path = header("*** Update File:");
    if (!path) {
      reject(
          "is not one of `*** Add File: PATH`, `*** Update File: PATH` and `*** Delete File: "
          "PATH`. Every line of an added file starts with `+`");
    }
    std::optional<std::string> moveTo = header("*** Move to:");
    std::vector<Chunk> chunks;
    while (skipBlankLines() && !line().starts_with("***")) chunks.push_back(chunk(chunks.empty()));
    if (chunks.empty() && moveTo) return {std::move(*path), FilePatch::Keep(), std::move(moveTo)};
    if (chunks.empty()) {
      throw Failure(
          Fault::invalidArguments,
          fmt::format("The update of {} has no chunk. Add one that starts with `@@`.", *path));
    }
    return {std::move(*path), std::move(chunks), std::move(moveTo)};
  }

  Chunk chunk(bool first) {
    Chunk result;
    if (line().starts_with("@@")) {
      const std::string_view anchor = line().substr(line().starts_with("@@ ") ? 3 : 2);
      if (!trim(anchor).empty()) result.anchor = anchor;
      ++next_;
    } else if (!first) {
      reject("must start a chunk with `@@`");
    }
    for (; !done() && !line().starts_with("@@") && !line().starts_with("***"); ++next_) {
      const char mark = line().empty() ? ' ' : line().front();
      if (mark != ' ' && mark != '-' && mark != '+') {
        reject("must start with a space (context), `-` (remove) or `+` (add)");
      }
      result.lines.push_back({mark, std::string(line().substr(line().empty() ? 0 : 1))});
    }
    if (result.lines.empty()) reject("follows a chunk that has no lines");
    result.atEnd = !done() && trim(line()) == endOfFileMarker;
    if (result.atEnd) ++next_;
    return result;
  }

  Lines lines_;
  size_t next_ = 0;
  std::vector<std::string> paths_;
};

}  // namespace

std::vector<FilePatch> parseEnvelope(std::string_view patch) {
  return EnvelopeParser(patch).parse();
}

std::vector<std::string> pathsInEnvelope(std::string_view patch) {
  EnvelopeParser parser(patch);
  try {
    parser.parse();
  } catch (const Failure&) {
    return parser.paths();
  }
  return parser.paths();
}

}  // namespace lockstep::workspace
