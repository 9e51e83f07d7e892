#include "server/session/old_logs.hpp"

#include <charconv>

#include "base/text.hpp"
#include "server/agent/wording.hpp"

namespace lockstep::session {

namespace {

using events::ChangedFile;
using events::FileStatus;

/// The path in a label such as `a/src/x.c`, which is quoted if it has a special character.
std::string pathInLabel(std::string_view label) {
  std::string path;
  const bool quoted = label.size() >= 2 && label.starts_with('"');
  if (quoted) label = label.substr(1, label.size() - 2);
  for (size_t at = 2; at < label.size(); ++at) {
    char next = label[at];
    if (quoted && next == '\\' && at + 1 < label.size()) {
      next = label[++at];
      if (const size_t known = std::string_view("nrt").find(next); known != std::string_view::npos)
        next = "\n\r\t"[known];
    }
    path += next;
  }
  return path;
}

/// The count in `-3,5` or `+7`, which follows `sign` in a hunk's first line.
size_t lineCountAfter(std::string_view header, char sign) {
  const size_t end = header.find_first_of(", ", header.find(sign));
  size_t count = 1;
  if (end != std::string_view::npos && header[end] == ',') {
    std::from_chars(header.data() + end + 1, header.data() + header.size(), count);
  }
  return count;
}

class DiffReader {
 public:
  explicit DiffReader(std::string_view diff) : lines_(split(diff, '\n')) {}

  std::vector<ChangedFile> read() {
    constexpr std::string_view modes = "diff --git ";
    constexpr std::string_view binary = "Binary files ";
    while (at_ < lines_.size()) {
      first_ = at_;
      std::string_view line = lines_[at_++];
      if (line.starts_with(modes)) {
        line.remove_prefix(modes.size());
        ChangedFile& file = fileAt(pathInLabel(line.substr(0, line.size() / 2)));
        file.beforeMode = take("old mode ");
        file.afterMode = take("new mode ");
      } else if (line.starts_with("--- ")) {
        addSides(line.substr(4), take("+++ ").value_or(""));
        while (const std::optional<std::string> header = take("@@ ")) readHunk(*header);
      } else if (line.starts_with(binary) && line.ends_with(" differ")) {
        addBinary(line.substr(binary.size(), line.rfind(' ') - binary.size()));
      } else if (const size_t end = line.rfind(" changed, but ");
                 line.starts_with("# ") && end != std::string_view::npos) {
        fileAt(std::string(line.substr(2, end - 2)));
      } else {
        continue;
      }
      files_.back().diffLines.back() = at_;
    }
    return std::move(files_);
  }

 private:
  static constexpr std::string_view noFile = "/dev/null";

  /// The rest of the next line, if it starts so.
  std::optional<std::string> take(std::string_view start) {
    if (at_ == lines_.size() || !lines_[at_].starts_with(start)) return std::nullopt;
    return std::string(lines_[at_++].substr(start.size()));
  }

  /// A change of mode and a change of text are two sections for one file.
  ChangedFile& fileAt(std::string path) {
    if (files_.empty() || files_.back().path != path)
      files_.push_back({.path = std::move(path), .diffLines = {first_, at_}});
    return files_.back();
  }

  void addSides(std::string_view before, std::string_view after) {
    ChangedFile& file = fileAt(pathInLabel(after == noFile ? before : after));
    if (before == noFile) file.status = FileStatus::added;
    if (after == noFile) file.status = FileStatus::deleted;
  }

  /// "A and B", where a name may itself hold " and ".
  void addBinary(std::string_view both) {
    constexpr size_t between = std::string_view(" and ").size();
    size_t length = (both.size() - std::min(both.size(), between)) / 2;
    if (both.ends_with(" and /dev/null")) length = both.size() - between - noFile.size();
    if (both.starts_with(noFile)) length = noFile.size();
    addSides(both.substr(0, length), both.substr(std::min(both.size(), length + between)));
    files_.back().binary = true;
  }

  /// By its counts, since a removed line can look like a header.
  void readHunk(std::string_view header) {
    ChangedFile& file = files_.back();
    size_t before = lineCountAfter(header, '-');
    size_t after = lineCountAfter(header, '+');
    for (; at_ < lines_.size(); ++at_) {
      const std::string_view line = lines_[at_];
      if (line.starts_with('\\')) continue;
      if (before == 0 && after == 0) return;
      if (line.starts_with('+')) ++file.added;
      if (line.starts_with('-')) ++file.removed;
      if (!line.starts_with('+') && before > 0) --before;
      if (!line.starts_with('-') && after > 0) --after;
    }
  }

  std::vector<std::string_view> lines_;
  size_t first_ = 0;
  size_t at_ = 0;
  std::vector<ChangedFile> files_;
};

/// `tool.finished` does not name its tool, so this goes by the members that each gave then.
const call::Tool* toolOfOldResult(const Json& result, const call::Toolset& builtIn) {
  if (result.contains("totalLines")) return agent::findTool(builtIn, "read_file");
  if (result.contains("matches")) return agent::findTool(builtIn, "search");
  if (!result.contains("files") || result.contains("content")) return nullptr;
  return agent::findTool(builtIn, result.contains("diff") ? "apply_patch" : "list_files");
}

}  // namespace

events::TurnChanges changesInDiff(std::string_view diff) {
  events::TurnChanges changes{.files = DiffReader(diff).read()};
  if (changes.files.size() > events::TurnChanges::mostFiles) {
    changes.moreFiles = changes.files.size() - events::TurnChanges::mostFiles;
    changes.files.resize(events::TurnChanges::mostFiles);
  }
  return changes;
}

Json derivedMembers(const events::Event& event, const journal::Blobs& blobs,
                    const call::Toolset& builtIn) {
  const bool lacksSome = (event.is<events::ToolRequested>() && !event.data.contains("title")) ||
                         (event.is<events::ToolFinished>() && !event.data.contains("summary")) ||
                         (event.is<events::TurnFinished>() && !event.data.contains("files"));
  if (!lacksSome) return nullptr;
  events::Event whole = event;
  blobs.restore(whole.data);
  if (const auto call = whole.as<events::ToolRequested>()) {
    // It was redacted when it was logged.
    return events::encode(
        agent::wordCall(builtIn, call->name, call->arguments, secrets::Redactor()));
  }
  if (const auto call = whole.as<events::ToolFinished>())
    return events::encode(agent::wordResult(toolOfOldResult(call->result, builtIn), call->result));
  Json members =
      events::encode(changesInDiff(events::decode<events::TurnChanges>(whole.data).diff));
  members.erase("diff");
  return members;
}

}  // namespace lockstep::session
