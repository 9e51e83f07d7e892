#include "server/tools/search.hpp"

#include <algorithm>
#include <cctype>

#include "base/async/loop.hpp"
#include "base/text.hpp"
#include "server/index/path_index.hpp"
#include "server/tools/near_names.hpp"
#include "server/tools/presenting.hpp"
#include "server/tools/read_only_tool.hpp"
#include "server/tools/scan_result.hpp"

namespace lockstep::tools {
namespace {

constexpr size_t defaultListed = 500;
constexpr size_t defaultMatches = 100;
constexpr size_t mostHits = 200'000;
/// More would not fit a context window, and would only force a compaction.
constexpr size_t mostHitsForModel = 5000;

constexpr const char* listFilesDescription =
    "List the files below a folder, in order. Files that .gitignore or .ignore exclude, and files "
    "that hold secrets, are left out.";

constexpr std::string_view listFilesSchema = R"({
  "type": "object",
  "properties": {
    "path": {"type": "string", "description": "A folder. Default: the whole workspace."},
    "glob": {"type": "string", "description": "Such as *.py, src/**/*.{c,h} or !*.md."},
    "depth": {"type": "integer", "minimum": 1, "description": "Levels to go down; 1 is like ls."},
    "limit": {"type": "integer", "minimum": 1, "description": "Default 500."}
  }
})";

constexpr const char* searchDescription =
    "Find the lines that match a regular expression (RE2 syntax, one line at a time). Faster than "
    "grep, and sees unsaved changes in the editor. Skips binary and secret files, and ignored ones "
    "unless `path` names their folder. `path` may be anything that a command could read.";

constexpr std::string_view searchSchema = R"({
  "type": "object",
  "properties": {
    "pattern": {"type": "string", "description": "Start it with (?i) to ignore case. Put a backslash before literal punctuation."},
    "path": {"type": "string", "description": "A file or folder. Default: the whole workspace."},
    "glob": {"type": "string", "description": "Such as *.py, src/**/*.{c,h} or !*.md."},
    "context": {"type": "integer", "minimum": 0, "maximum": 200, "description": "Lines to show around each match."},
    "output": {"type": "string", "enum": ["lines", "files", "count"]},
    "limit": {"type": "integer", "minimum": 1, "description": "Default 100."}
  },
  "required": ["pattern"]
})";

struct ScanArguments {
  std::string pattern;
  std::optional<std::string> path;
  std::string glob;
  std::optional<size_t> limit;
  std::optional<size_t> depth;
  size_t context = 0;
  std::string output;

  void fields(auto& f) {
    f("pattern", pattern);
    f("path", path);
    f("glob", glob);
    f("limit", limit);
    f("depth", depth);
    f("context", context);
    f("output", output);
  }

  workspace::Query query() const {
    using enum workspace::Query::Output;
    if (output == "files") return {pattern, files};
    if (output == "count") return {pattern, count};
    return {pattern, lines, context};
  }
};

std::vector<workspace::RootedPath> wholeWorkspace(const edits::Files& files) {
  std::vector<workspace::RootedPath> starts;
  for (const Path& root : index::outermostRoots(files.roots())) {
    if (auto start = files.roots().locate(root)) starts.push_back(std::move(*start));
  }
  if (starts.empty())
    starts.push_back(files.locator.resolve("."));  // Which says that there is no root.
  return starts;
}

Task<workspace::ScanScope> scanScope(const call::Call& call, const ScanArguments& arguments,
                                     std::optional<Place> path, size_t usualLimit) {
  edits::Files& files = call.view.files;
  workspace::ScanScope scope;
  scope.roots = files.roots();
  scope.starts = path ? std::vector<workspace::RootedPath>(1, *path) : wholeWorkspace(files);
  if (!arguments.glob.empty()) scope.glob = arguments.glob;
  scope.sensitive = files.locator.sensitive();
  scope.hidden = files.locator.privateFolders();
  if (path) scope.hidden.insert(scope.hidden.end(), path->hidden.begin(), path->hidden.end());
  scope.limit =
      std::min(arguments.limit.value_or(usualLimit), call.fromModel ? mostHitsForModel : mostHits);
  scope.unsaved = co_await files.unsaved.states();
  std::erase_if(scope.unsaved, [&](const workspace::FileState& file) {
    return files.locator.isSensitive(file.path.absolute());
  });
  if (path && !path->outside) {
    const auto isBelow = [&](const workspace::FileState& file) {
      return isWithin(file.path.absolute(), path->absolute());
    };
    if (!tree::Stamp::of(path->absolute()) && std::ranges::none_of(scope.unsaved, isBelow)) {
      co_await failIfMisspelt(call, *path);
    }
  }
  co_return scope;
}

std::string wholeWordPattern(std::string_view word) {
  const auto edge = [](unsigned char byte) {
    return std::isalnum(byte) != 0 || byte == '_' ? "\\b" : "";
  };
  std::string pattern = edge(word.front());
  for (const char byte : word) {
    if (std::ispunct(static_cast<unsigned char>(byte)) != 0 && byte != '_') pattern += '\\';
    pattern += byte;
  }
  return pattern + edge(word.back());
}

class ListFiles final : public ReadOnlyTool<ScanArguments> {
 public:
  ListFiles()
      : ReadOnlyTool(events::CallKind::search, "List", "list_files", listFilesDescription,
                     listFilesSchema) {}

  std::string titleOf(const ScanArguments& arguments) const override {
    std::string title = "List files";
    if (arguments.path) title += " " + *arguments.path;
    return title + " " + arguments.glob;
  }

  Task<call::Result> look(const call::Call& call, const ScanArguments& arguments,
                          std::optional<Place> path) const override {
    workspace::ScanScope scope = co_await scanScope(call, arguments, path, defaultListed);
    scope.depth = arguments.depth;
    co_return co_await async::offload(async::Lane::search, [&] {
      return scanResult(workspace::listFiles(scope, call.stop), workspace::Query::Output::files,
                        call.resultBytes);
    });
  }

  void present(const Json& /*arguments*/, call::ResultText& text) const override {
    presentScan(text, "No files.");
  }

  std::string summarise(const Json& result) const override {
    return counted(result["files"], "file", "files");
  }
};

class Search final : public ReadOnlyTool<ScanArguments> {
 public:
  Search()
      : ReadOnlyTool(events::CallKind::search, "Search", "search", searchDescription,
                     searchSchema) {}

  std::string titleOf(const ScanArguments& arguments) const override {
    return "Search for " + arguments.pattern;
  }

  Task<call::Result> look(const call::Call& call, const ScanArguments& arguments,
                          std::optional<Place> path) const override {
    workspace::ScanScope scope = co_await scanScope(call, arguments, path, defaultMatches);
    workspace::Query query = arguments.query();
    query.redact = [redactor = call.view.services.redactor](std::string_view line) {
      return redactor.redacted(std::string(line));
    };
    scope.limit = std::min(scope.limit, mostHits / (1 + (2 * query.context)));
    co_return co_await async::offload(async::Lane::search, [&] {
      return scanResult(workspace::searchFiles(scope, query, call.stop), query.output,
                        call.resultBytes, query.pattern);
    });
  }

  void present(const Json& /*arguments*/, call::ResultText& text) const override {
    presentScan(text, "No matches.");
  }

  std::string summarise(const Json& result) const override {
    if (result.contains("matches")) return counted(result["matches"], "match", "matches");
    return counted(result[result.contains("counts") ? "counts" : "files"], "file", "files");
  }
};

}  // namespace

Task<workspace::ScanResult> searchForWord(const call::Call& call, std::string word,
                                          workspace::Query::Output output, size_t limit) {
  const ScanArguments none;
  const std::optional<Place> everywhere;
  const workspace::ScanScope scope = co_await scanScope(call, none, everywhere, limit);
  workspace::Query query{wholeWordPattern(word), output};
  query.redact = [redactor = call.view.services.redactor](std::string_view line) {
    return redactor.redacted(std::string(line));
  };
  const auto search = [&] { return workspace::searchFiles(scope, query, call.stop); };
  co_return co_await async::offload(async::Lane::search, search);
}

std::shared_ptr<call::Tool> listFilesTool() { return std::make_shared<ListFiles>(); }

std::shared_ptr<call::Tool> searchTool() { return std::make_shared<Search>(); }

}  // namespace lockstep::tools
