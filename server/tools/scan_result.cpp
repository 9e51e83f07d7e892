#include "server/tools/scan_result.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "server/tools/presenting.hpp"

namespace lockstep::tools {
namespace {

using ScanOutput = workspace::Query::Output;

/// At least the size of the hit's text for the model.
size_t shownSize(const workspace::Hit& hit, bool newFile) {
  // A number, a separator and a newline.
  const size_t framing = fmt::formatted_size("{}", hit.line + hit.after.size() + hit.count) + 2;
  size_t bytes = (newFile ? hit.path.size() + 2 : 0) + hit.text.size() + framing;
  for (const std::vector<std::string>* lines : {&hit.before, &hit.after}) {
    for (const std::string& line : *lines) bytes += line.size() + framing;
    if (!lines->empty()) bytes += 2;
  }
  return bytes;
}

class HitEncoder {
 public:
  Json encode(const workspace::Hit& hit, ScanOutput output) {
    if (output == ScanOutput::files) return text(hit.path);
    if (output == ScanOutput::count) return {{"path", text(hit.path)}, {"count", hit.count}};
    Json match{{"path", text(hit.path)}, {"line", hit.line}, {"text", text(hit.text)}};
    for (const std::string& line : hit.before) match.edit("before").push(text(line));
    for (const std::string& line : hit.after) match.edit("after").push(text(line));
    return match;
  }

  bool repaired() const { return repaired_; }

 private:
  std::string text(const std::string& bytes) {
    if (isValidUtf8(bytes)) return bytes;
    repaired_ = true;
    return toValidUtf8(bytes);
  }

  bool repaired_ = false;
};

void presentMatches(const Json::Array& matches, call::ResultText& text) {
  const bool hasContext = std::ranges::any_of(matches, [](const Json& match) {
    return match.contains("before") || match.contains("after");
  });
  const Json* path = nullptr;
  int64_t next = 0;
  for (const Json& match : matches) {
    const int64_t first = match["line"].integer() - std::ssize(match["before"].items());
    if (path == nullptr || *path != match["path"]) {
      text.add(fmt::format("{}{}\n", path == nullptr ? "" : "\n", match["path"].text()));
    } else if (hasContext && first != next) {
      text.add("--");
    }
    path = &match["path"];
    next = first;
    const auto addLine = [&](char separator, const Json& line) {
      text.add(fmt::format("{}{}{}\n", next++, separator, line.text()));
    };
    for (const Json& line : match["before"].items()) addLine('-', line);
    addLine(':', match["text"]);
    for (const Json& line : match["after"].items()) addLine('-', line);
  }
}

/// What a pattern that was written for another grep means here.
std::vector<std::string> pitfallsIn(std::string_view pattern) {
  std::string escaped = pattern.find('\n') == std::string_view::npos ? "" : "n";
  bool inClass = false;
  for (size_t at = 0; at + 1 < pattern.size(); ++at) {
    if (pattern[at] == '[' || pattern[at] == ']') inClass = pattern[at] == '[';
    if (pattern[at] != '\\') continue;
    ++at;
    if (!inClass) escaped += pattern[at];
  }
  std::vector<std::string> notes;
  if (escaped.find_first_of("nr") != std::string::npos) {
    notes.emplace_back(
        "Each line is matched alone, without its ending. Search for one line, with `context`.");
  }
  if (escaped.find_first_of("<>") != std::string::npos) {
    notes.emplace_back(R"(\< and \> match < and >. For the edge of a word, use \b.)");
  }
  if (escaped.find('|') != std::string::npos) {
    notes.emplace_back(R"(\| matches a bar. For either of two patterns, use | alone.)");
  }
  return notes;
}

std::vector<std::string> reasonsForNoHits(const workspace::ScanResult& found,
                                          std::string_view pattern) {
  if (!found.anyFile) return {"There is no file there, other than ignored or secret ones."};
  if (!found.anyChosen) return {"`glob` matches no file that is not ignored."};
  std::vector<std::string> notes = pitfallsIn(pattern);
  if (found.binaryFiles > 0) {
    notes.push_back(fmt::format("{} skipped as binary, or UTF-16 with no BOM.",
                                counted(found.binaryFiles, "file was", "files were")));
  }
  return notes;
}

}  // namespace

Json scanResult(const workspace::ScanResult& found, ScanOutput output, size_t resultBytes,
                std::string_view pattern) {
  HitEncoder encoder;
  Json::Array items;
  size_t bytes = 0;
  const std::string* path = nullptr;
  for (const workspace::Hit& hit : found.hits) {
    bytes += shownSize(hit, path == nullptr || *path != hit.path);
    if (bytes > resultBytes && !items.empty()) break;
    path = &hit.path;
    items.push_back(encoder.encode(hit, output));
  }
  const bool truncated = found.truncated || items.size() < found.hits.size();
  const char* member = output == ScanOutput::files ? "files" : "counts";
  Json result{{output == ScanOutput::lines ? "matches" : member, std::move(items)},
              {"truncated", truncated}};
  if (encoder.repaired()) result.set("note", "Bytes that are not UTF-8 were replaced with U+FFFD.");
  if (found.hits.empty()) {
    const std::vector<std::string> reasons = reasonsForNoHits(found, pattern);
    if (!reasons.empty()) result.set("note", join(reasons, " "));
  }
  return result;
}

void presentScan(call::ResultText& text, std::string_view nothing) {
  if (text.failed()) return;
  const Json files = text.take("files");
  for (const Json& file : files.items()) text.add(file.text());
  const Json counts = text.take("counts");
  for (const Json& one : counts.items()) {
    text.add(fmt::format("{}:{}", one["path"].text(), one["count"].integer()));
  }
  const Json matches = text.take("matches");
  presentMatches(matches.items(), text);
  if (files.items().empty() && counts.items().empty() && matches.items().empty()) {
    text.remark(nothing);
  }
  if (text.take("truncated").boolean()) {
    text.remark("There are more. Narrow it with `path` or `glob`.");
  }
}

}  // namespace lockstep::tools
