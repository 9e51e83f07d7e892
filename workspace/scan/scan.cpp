#include "workspace/scan/scan.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <set>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "workspace/scan/matcher.hpp"
#include "workspace/scan/path_filter.hpp"
#include "workspace/scan/walk.hpp"
#include "workspace/text/charset.hpp"
#include "workspace/text/lines.hpp"

namespace lockstep::workspace {
namespace {

/// Keeps the first hits of those that arrive in any order, from any thread.
class FirstHits {
 public:
  explicit FirstHits(size_t capacity) : capacity_(capacity) {}

  /// False once nothing at or after this path can be among the first.
  bool wants(std::string_view relative) {
    if (!full_) return true;
    const std::lock_guard lock(mutex_);
    return relative <= hits_.rbegin()->first.first;
  }

  /// False if it is not among the first.
  bool add(std::string_view relative, Hit hit) {
    const std::lock_guard lock(mutex_);
    const size_t line = hit.line;
    const auto added = hits_.try_emplace({std::string(relative), line}, std::move(hit)).first;
    full_ = hits_.size() >= capacity_;
    if (hits_.size() <= capacity_) return true;
    const bool kept = added != std::prev(hits_.end());
    hits_.erase(std::prev(hits_.end()));
    return kept;
  }

  void appendTo(std::vector<Hit>& hits, const Roots& roots, const RootedPath& start) {
    // A folder of the sandbox, such as its /tmp, goes by another name than its real one.
    const bool renamed = start.name.starts_with('/') && start.name != start.absolute().native();
    hits.reserve(hits.size() + hits_.size());
    for (auto& [place, hit] : hits_) {
      const std::string& relative = place.first;
      hit.path = renamed ? start.name + (start.relative.empty() ? "/" : "") +
                               relative.substr(start.relative.size())
                         : roots.nameOf(start.root / relative);
      hits.push_back(std::move(hit));
    }
  }

 private:
  size_t capacity_;
  std::atomic<bool> full_ = false;
  std::mutex mutex_;
  std::map<std::pair<std::string, size_t>, Hit> hits_;
};

/// A file to look at: on disk, or in `buffer`.
using FileVisitor = std::function<void(const WalkEntry& file, const Content* buffer, FirstHits&)>;

/// Goes through the files below one start.
class StartScan {
 public:
  StartScan(const ScanScope& scope, const RootedPath& start, size_t capacity)
      : scope_(scope), start_(start), hits_(capacity) {
    if (scope.glob) filter_.emplace(*scope.glob);
    for (const Path& folder : scope.hidden) {
      if (isWithin(folder, start.root)) passedOver_.insert(folder.lexically_relative(start.root));
    }
    for (const Path& root : scope.roots.paths()) {
      if (root != start.root && isWithin(root, start.root)) {
        innerRoots_.push_back(root.lexically_relative(start.root).native() + '/');
      }
    }
  }

  void run(const FileVisitor& visit, const std::stop_token& stop, ScanResult& result) {
    const bool startIsBuffer = visitBuffers(visit);
    if (!startIsBuffer) visitDisk(visit, stop);
    hits_.appendTo(result.hits, scope_.roots, start_);
    result.anyFile = result.anyFile || anyFile_;
    result.anyChosen = result.anyChosen || anyChosen_;
  }

 private:
  bool visitBuffers(const FileVisitor& visit) {
    std::optional<IgnoreRules> rules;
    for (const FileState& file : scope_.unsaved) {
      if (!file.content || !isWithin(file.path.absolute(), start_.absolute())) continue;
      const std::string relative = file.path.absolute().lexically_relative(start_.root);
      const bool isStart = relative == start_.relative;
      if (!isStart && !rules) rules = rulesIn(start_);
      passedOver_.insert(relative);
      if (!isStart && rules->ignoresPath(fromStart(relative), false)) continue;
      if (const std::string_view kept = withinDepth(relative); kept != relative) {
        addFolder(kept);
      } else if (chosen(relative)) {
        visit({.relative = relative}, &*file.content, hits_);
      }
      if (isStart) return true;
    }
    return false;
  }

  void visitDisk(const FileVisitor& visit, const std::stop_token& stop) {
    const std::optional<tree::Folder> folder = tree::Folder::holding(start_.root, start_.relative);
    const std::string name(start_.relative.empty() ? "." : tree::baseName(start_.relative));
    const std::optional<tree::Stamp> stamp =
        folder ? folder->stamp(name, start_.name) : std::nullopt;
    if (!folder || !stamp) {
      if (holdsBuffer()) return;
      throw Failure(Fault::notFound, fmt::format("{} does not exist. Leave `path` out to look "
                                                 "through the whole workspace.",
                                                 start_.name));
    }
    if (stamp->kind() == tree::Kind::folder) {
      walk(start_, [&](const WalkEntry& entry) { return visitEntry(entry, visit); }, stop);
    } else if (stamp->kind() == tree::Kind::file && chosen(start_.relative)) {
      visit({&*folder, &name, start_.relative}, nullptr, hits_);
    }
  }

  bool visitEntry(const WalkEntry& entry, const FileVisitor& visit) {
    if (!hits_.wants(entry.relative) || passedOver_.contains(entry.relative) ||
        isSensitive(entry.relative)) {
      return false;
    }
    if (entry.kind == tree::Kind::folder) {
      if (!scope_.depth || withinDepth(std::string(entry.relative) + '/') != entry.relative) {
        return true;
      }
      addFolder(entry.relative);
      return false;
    }
    // Emacs keeps such a link beside a file with unsaved changes.
    if (entry.kind != tree::Kind::file && entry.name->starts_with(".#")) return false;
    if (entry.kind != tree::Kind::other && chosen(entry.relative)) visit(entry, nullptr, hits_);
    return false;
  }

  /// The path itself, or the folder at the last level that holds it.
  std::string_view withinDepth(std::string_view relative) const {
    if (!scope_.depth || relative == start_.relative) return relative;
    size_t end = start_.relative.size();
    for (size_t level = 0; level < *scope_.depth && end != std::string_view::npos; ++level) {
      end = relative.find('/', end + 1);
    }
    return relative.substr(0, end);
  }

  void addFolder(std::string_view relative) {
    if (chosen(relative, true)) hits_.add(std::string(relative) + '/', {});
  }

  bool holdsBuffer() const {
    return std::any_of(scope_.unsaved.begin(), scope_.unsaved.end(), [&](const FileState& file) {
      return isWithin(file.path.absolute(), start_.absolute());
    });
  }

  /// A pattern may be anchored at any root.
  bool isSensitive(std::string_view relative) const {
    return scope_.sensitive.matches(relative) ||
           std::any_of(innerRoots_.begin(), innerRoots_.end(), [&](const std::string& root) {
             return relative.starts_with(root) &&
                    scope_.sensitive.matches(relative.substr(root.size()));
           });
  }

  std::string_view fromStart(std::string_view relative) const {
    if (start_.relative.empty() || relative == start_.relative) return relative;
    return relative.substr(start_.relative.size() + 1);
  }

  bool chosen(std::string_view relative, bool isFolder = false) {
    if (!anyFile_) anyFile_ = true;
    if (filter_ && !filter_->chooses(relative, fromStart(relative), isFolder)) return false;
    if (!anyChosen_) anyChosen_ = true;
    return true;
  }

  const ScanScope& scope_;
  const RootedPath& start_;
  FirstHits hits_;
  std::optional<PathFilter> filter_;
  /// Each is read before it is set, so that the threads do not fight over it.
  std::atomic<bool> anyFile_ = false;
  std::atomic<bool> anyChosen_ = false;
  std::set<std::string, std::less<>> passedOver_;
  std::vector<std::string> innerRoots_;
};

ScanResult scanStarts(const ScanScope& scope, const FileVisitor& visit,
                      const std::stop_token& stop) {
  ScanResult result;
  for (const RootedPath& start : scope.starts) {
    // One more than the limit tells whether anything was left out.
    StartScan(scope, start, scope.limit + 1 - result.hits.size()).run(visit, stop, result);
    result.truncated = result.hits.size() > scope.limit;
    if (result.truncated) {
      result.hits.pop_back();
      break;
    }
  }
  return result;
}

/// A long line is cut to the part around its match.
std::string shownMatch(const Query& query, std::string_view line, size_t column) {
  constexpr size_t shownBytes = 400;
  if (line.size() <= shownBytes) return std::string(line);
  std::string redacted;
  if (query.redact) {
    redacted = query.redact(line);
    column = std::min(query.redact(line.substr(0, column)).size(), redacted.size());
    line = redacted;
  }
  const size_t skipped = column < shownBytes / 2 ? 0 : column - (shownBytes / 4);
  const std::string_view rest = utf8Suffix(line, line.size() - skipped);
  return fmt::format("{}{}{}", skipped > 0 ? "…" : "", utf8Prefix(rest, shownBytes),
                     rest.size() > shownBytes ? "…" : "");
}

/// Up to the query's `context` lines from the start of `text`, which loses them.
std::vector<std::string> takeFirstLines(const Query& query, std::string_view& text) {
  std::vector<std::string> lines;
  while (lines.size() < query.context && !text.empty()) {
    const size_t length = std::min(text.find('\n'), text.size() - 1) + 1;
    lines.push_back(shownMatch(query, withoutEnding(text.substr(0, length)), 0));
    text.remove_prefix(length);
  }
  return lines;
}

/// The text is empty, or ends with a line.
std::vector<std::string> lastLines(const Query& query, std::string_view text) {
  size_t start = text.size();
  for (size_t found = 0; found < query.context && start > 0; ++found) {
    start = text.substr(0, start - 1).rfind('\n') + 1;
  }
  text.remove_prefix(start);
  return takeFirstLines(query, text);
}

/// One thread's part of a search.
class FileSearcher {
 public:
  FileSearcher(const Query& query, std::stop_token stop)
      : query_(query), matcher_(query.pattern), stop_(std::move(stop)) {}

  void search(const WalkEntry& file, const Content* buffer, FirstHits& hits) {
    line_ = 1;
    count_ = 0;
    if (buffer != nullptr) {
      searchLines(withoutBom(Decoded(buffer->bytes()).text()), file.relative, hits, true);
    } else if (file.kind == tree::Kind::file) {
      searchDisk(file, hits);
    }
    if (count_ > 0) hits.add(file.relative, {.count = count_});
  }

  size_t binaryFiles() const { return binaryFiles_; }

 private:
  static constexpr size_t blockBytes = size_t{256} << 10;

  static Fd open(const WalkEntry& file) {
    try {
      return file.folder->openFile(*file.name, O_RDONLY, file.relative);
    } catch (const Failure&) {
      return {};  // One file that cannot be read is no reason to fail the search.
    }
  }

  /// Reads whole lines a block at a time, so that memory does not grow with the file.
  void searchDisk(const WalkEntry& file, FirstHits& hits) {
    const Fd input = open(file);
    size_t size = 0;
    for (bool first = true; input && !stop_.stop_requested(); first = false) {
      block_.resize(std::max(block_.size(), size + blockBytes));
      bool last = fill(input, size);
      // Context must not end at the edge of a block.
      while (query_.context > 0 && !last && size < maxFileBytes &&
             !looksBinary({block_.data(), size})) {
        block_.resize(std::min(2 * size, maxFileBytes));
        last = fill(input, size);
      }
      std::string_view text(block_.data(), size);
      if (first && !Decoded::markedCharset(text).empty()) {
        return searchWide(input, size, file.relative, hits);
      }
      if (first && looksBinary(text)) {
        ++binaryFiles_;
        return;
      }
      if (!last && size < maxFileBytes) text = text.substr(0, text.rfind('\n') + 1);
      if (!searchLines(first ? withoutBom(text) : text, file.relative, hits, last) || last) return;
      size -= text.size();
      if (!text.empty()) std::copy_n(block_.data() + text.size(), size, block_.data());
    }
  }

  /// A file in UTF-16 or UTF-32 is decoded whole. `size` bytes of it have been read.
  void searchWide(const Fd& input, size_t size, std::string_view relative, FirstHits& hits) {
    while (!fill(input, size) && size < maxFileBytes) {
      block_.resize(std::min(2 * size, maxFileBytes));
    }
    const Decoded decoded({block_.data(), size});
    if (decoded.charset().empty()) {
      ++binaryFiles_;
    } else {
      searchLines(withoutBom(decoded.text()), relative, hits, true);
    }
  }

  /// True at the end of the file.
  bool fill(const Fd& input, size_t& size) {
    while (size < block_.size()) {
      const ssize_t count = ::read(input.get(), block_.data() + size, block_.size() - size);
      if (count == 0 || (count < 0 && errno != EINTR)) return true;
      if (count > 0) size += static_cast<size_t>(count);
    }
    return false;
  }

  /// False if no more of this file is wanted.
  bool searchLines(std::string_view text, std::string_view relative, FirstHits& hits, bool last) {
    if (query_.output != Query::Output::lines) return countLines(text);
    const char* const end = text.data() + text.size();
    const char* counted = text.data();
    const auto countTo = [&](const char* place) {
      line_ += static_cast<size_t>(std::count(counted, place, '\n'));
      counted = place;
    };
    // A hit is held until the next match says where its context ends.
    std::optional<Hit> held;
    const char* unshown = text.data();
    bool wanted = true;
    const auto release = [&](const char* next) {
      std::string_view gap(unshown, static_cast<size_t>(next - unshown));
      if (held) {
        held->after = takeFirstLines(query_, gap);
        wanted = hits.add(relative, std::move(*held));
        held.reset();
      }
      return gap;
    };
    const auto found = [&](std::string_view line, size_t column) {
      const std::string_view gap = release(line.data());
      if (!wanted) return false;
      countTo(line.data());
      held = Hit{{}, line_, shownMatch(query_, line, column), lastLines(query_, gap)};
      const char* newline = std::find(line.data() + line.size(), end, '\n');
      unshown = newline == end ? end : newline + 1;
      return true;
    };
    matcher_.scan(text, std::cref(found));
    release(end);
    if (!last) countTo(end);
    return wanted;
  }

  bool countLines(std::string_view text) {
    const bool all = query_.output == Query::Output::count;
    matcher_.scan(text, [&](std::string_view /*line*/, size_t /*column*/) {
      ++count_;
      return all;
    });
    return all || count_ == 0;
  }

  const Query& query_;
  LineMatcher matcher_;
  std::stop_token stop_;
  std::string block_;
  size_t line_ = 1;
  /// The file's matches, where those are not hits of their own.
  size_t count_ = 0;
  size_t binaryFiles_ = 0;
};

}  // namespace

ScanResult listFiles(const ScanScope& scope, const std::stop_token& stop) {
  const auto list = [](const WalkEntry& file, const Content* /*buffer*/, FirstHits& hits) {
    hits.add(file.relative, {});
  };
  return scanStarts(scope, list, stop);
}

ScanResult searchFiles(const ScanScope& scope, const Query& query, const std::stop_token& stop) {
  std::vector<FileSearcher> searchers;
  while (searchers.size() < walkThreads()) searchers.emplace_back(query, stop);
  const auto search = [&](const WalkEntry& file, const Content* buffer, FirstHits& hits) {
    searchers[file.thread].search(file, buffer, hits);
  };
  ScanResult result = scanStarts(scope, search, stop);
  if (stop.stop_requested()) throw Cancelled();
  for (const FileSearcher& searcher : searchers) result.binaryFiles += searcher.binaryFiles();
  return result;
}

}  // namespace lockstep::workspace
