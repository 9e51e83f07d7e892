#include "workspace/text/diff.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/digest.hpp"
#include "workspace/text/charset.hpp"

namespace lockstep::workspace {
namespace {

constexpr size_t contextLines = 3;
constexpr size_t hunkIdDigits = 12;

void writeDiffLines(std::string& out, char mark, const Lines& lines, size_t from, size_t to) {
  for (size_t index = from; index < to; ++index) {
    out += mark;
    out += lines[index];
    if (!lines[index].ends_with('\n')) out += "\n\\ No newline at end of file\n";
  }
}

std::string spanLabel(size_t from, size_t to) {
  if (to - from == 1) return std::to_string(to);
  return fmt::format("{},{}", from == to ? from : from + 1, to - from);
}

/// A path with a line break in it could otherwise pass for more lines of the diff.
std::string quotedIfOdd(std::string_view label) {
  if (label.find_first_of("\n\r\t\"\\") == std::string::npos) return std::string(label);
  std::string quoted = "\"";
  for (const char c : label) {
    const size_t special = std::string_view("\n\r\t\"\\").find(c);
    if (special != std::string_view::npos) quoted += '\\';
    quoted += special == std::string_view::npos ? c : std::string_view("nrt\"\\")[special];
  }
  return quoted + '"';
}

std::string sideLabel(std::string_view side, std::string_view path, bool exists) {
  if (!exists) return "/dev/null";
  return quotedIfOdd(fmt::format("{}{}{}", side, path.starts_with('/') ? "" : "/", path));
}

class HunkWriter {
 public:
  HunkWriter(std::string_view path, const Lines& before, const Lines& after)
      : path_(path), before_(before), after_(after) {}

  Hunk write(std::span<const LineChange> changes) {
    const LineChange& first = changes.front();
    const LineChange& last = changes.back();
    const size_t lead = std::min(contextLines, first.before.start);
    const size_t trail = std::min(contextLines, before_.size() - last.before.end());
    Hunk hunk{.before = {first.before.start, last.before.end() - first.before.start},
              .after = {first.after.start, last.after.end() - first.after.start}};
    hunk.diff = fmt::format("@@ -{} +{} @@\n",
                            spanLabel(first.before.start - lead, last.before.end() + trail),
                            spanLabel(first.after.start - lead, last.after.end() + trail));
    Sha256 changed;
    size_t next = first.before.start - lead;
    for (const LineChange& change : changes) {
      writeDiffLines(hunk.diff, ' ', before_, next, change.before.start);
      const size_t start = hunk.diff.size();
      writeDiffLines(hunk.diff, '-', before_, change.before.start, change.before.end());
      writeDiffLines(hunk.diff, '+', after_, change.after.start, change.after.end());
      changed.add(std::string_view(hunk.diff).substr(start));
      next = change.before.end();
    }
    writeDiffLines(hunk.diff, ' ', before_, next, next + trail);
    hunk.id = idFor(changed.finish());
    return hunk;
  }

  /// The same change made twice in a file gets two ids.
  std::string idFor(const std::string& change) {
    const size_t repeat = repeats_[change]++;
    return digestOf(fmt::format("{}\n{}\n{}", path_, change, repeat)).substr(0, hunkIdDigits);
  }

 private:
  std::string_view path_;
  const Lines& before_;
  const Lines& after_;
  std::map<std::string, size_t> repeats_;
};

}  // namespace

FileDiff diffFile(std::string_view path, std::optional<std::string_view> before,
                  std::optional<std::string_view> after) {
  if (before == after) return {};
  if (const Decoded left(before.value_or("")), right(after.value_or("")); left.isLike(right)) {
    return diffFile(path, left.text(), right.text());
  }
  const std::string from = sideLabel("a", path, before.has_value());
  const std::string to = sideLabel("b", path, after.has_value());
  const std::string_view oldBytes = before.value_or("");
  const std::string_view newBytes = after.value_or("");
  const Lines oldLines = splitLines(oldBytes);
  const Lines newLines = splitLines(newBytes);
  HunkWriter writer(path, oldLines, newLines);

  FileDiff diff{.text = fmt::format("--- {}\n+++ {}\n", from, to)};
  if (looksBinary(oldBytes) || looksBinary(newBytes)) {
    diff.text = fmt::format("Binary files {} and {} differ\n", from, to);
    diff.hunks.push_back({writer.idFor(digestOf(oldBytes) + digestOf(newBytes)),
                          {0, oldLines.size()},
                          {0, newLines.size()},
                          diff.text});
    return diff;
  }
  const std::vector<LineChange> changes = diffLines(oldLines, newLines);
  if (changes.empty()) diff.hunks.push_back({.id = writer.idFor(before ? "deleted" : "created")});
  for (size_t first = 0, end = 1; first < changes.size(); first = end++) {
    while (end < changes.size() &&
           changes[end].before.start - changes[end - 1].before.end() <= 2 * contextLines) {
      ++end;
    }
    diff.hunks.push_back(writer.write(std::span(changes).subspan(first, end - first)));
    diff.text += diff.hunks.back().diff;
  }
  return diff;
}

std::string diffMove(std::string_view from, std::string_view to, std::string_view before,
                     std::string_view after) {
  const std::string left = sideLabel("a", from, true);
  const std::string right = sideLabel("b", to, true);
  std::string text = fmt::format("diff --git {} {}\nrename from {}\nrename to {}\n", left, right,
                                 quotedIfOdd(from), quotedIfOdd(to));
  const FileDiff diff = diffFile(to, before, after);
  if (diff.text.starts_with("---")) text += fmt::format("--- {}\n+++ {}\n", left, right);
  for (const Hunk& hunk : diff.hunks) text += hunk.diff;
  return text;
}

std::string applyHunks(std::string_view before, std::string_view after,
                       std::span<const Hunk> hunks) {
  if (const Decoded left(before), right(after); left.isLike(right)) {
    return left.encode(applyHunks(left.text(), right.text(), hunks));
  }
  const Lines oldLines = splitLines(before);
  const Lines newLines = splitLines(after);
  std::string result;
  size_t next = 0;
  for (const Hunk& hunk : hunks) {
    result += joined(oldLines, next, hunk.before.start);
    result += joined(newLines, hunk.after.start, hunk.after.end());
    next = hunk.before.end();
  }
  return result.append(joined(oldLines, next, oldLines.size()));
}

}  // namespace lockstep::workspace
