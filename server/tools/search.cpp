#include <algorithm>

#include "base/async/loop.hpp"
#include "base/text.hpp"
#include "server/tools/looking_tool.hpp"
#include "workspace/scan/scan.hpp"

namespace lockstep::tools {
namespace {

constexpr size_t defaultListed = 500;
constexpr size_t defaultMatches = 100;
constexpr size_t mostHits = 200'000;
/// More would not fit a context window, and would only force a compaction.
constexpr size_t mostHitsForModel = 5000;

constexpr const char* listFilesDescription =
    "List the files below a folder, in order. Files that .gitignore or .ignore exclude, and files "
    "that hold secrets, are left out. If `truncated` is true, narrow it with `path` or `glob`.";

constexpr std::string_view listFilesSchema = R"({
  "type": "object",
  "properties": {
    "path": {"type": "string", "description": "A folder. Default: the whole workspace."},
    "glob": {"type": "string", "description": "Such as *.py, src/**/*.{c,h} or !*.md."},
    "limit": {"type": "integer", "minimum": 1, "description": "Default 500."}
  }
})";

constexpr const char* searchDescription =
    "Find the lines that match a regular expression (RE2 syntax, one line at a time). Faster than "
    "grep, and sees unsaved changes in the editor. Skips ignored, binary and secret files. If "
    "`truncated` is true, narrow it with `path` or `glob`.";

constexpr std::string_view searchSchema = R"({
  "type": "object",
  "properties": {
    "pattern": {"type": "string", "description": "Start it with (?i) to ignore case. Put a backslash before literal punctuation."},
    "path": {"type": "string", "description": "A file or folder. Default: the whole workspace."},
    "glob": {"type": "string", "description": "Such as *.py, src/**/*.{c,h} or !*.md."},
    "limit": {"type": "integer", "minimum": 1, "description": "Default 100."}
  },
  "required": ["pattern"]
})";

struct ScanArguments {
  std::string pattern;
  std::optional<std::string> path;
  std::string glob;
  std::optional<size_t> limit;

  void fields(auto& f) {
    f("pattern", pattern);
    f("path", path);
    f("glob", glob);
    f("limit", limit);
  }
};

std::vector<workspace::RootedPath> outermostRoots(const edits::Files& files) {
  std::vector<workspace::RootedPath> starts;
  for (const Path& root : files.roots().paths()) {
    std::optional<workspace::RootedPath> start = files.roots().locate(root);
    if (start && start->relative.empty()) starts.push_back(std::move(*start));
  }
  if (starts.empty())
    starts.push_back(files.locator.resolve("."));  // Which says that there is no root.
  return starts;
}

Task<workspace::ScanScope> scanScope(const call::Call& call, const ScanArguments& arguments,
                                     std::optional<workspace::RootedPath> path, size_t usualLimit) {
  edits::Files& files = call.view.files;
  workspace::ScanScope scope;
  scope.roots = files.roots();
  scope.starts = path ? std::vector(1, *path) : outermostRoots(files);
  if (!arguments.glob.empty()) scope.glob = arguments.glob;
  scope.sensitive = files.locator.sensitive();
  scope.hidden = files.locator.privateFolders();
  scope.limit =
      std::min(arguments.limit.value_or(usualLimit), call.fromModel ? mostHitsForModel : mostHits);
  scope.unsaved = co_await files.unsaved.states();
  std::erase_if(scope.unsaved, [&](const workspace::FileState& file) {
    return files.locator.isSensitive(file.path.absolute());
  });
  co_return scope;
}

Json scanReport(std::string_view member, Json items, const workspace::ScanResult& found) {
  Json result{{member, std::move(items)}, {"truncated", found.truncated}};
  const auto isText = [](const workspace::Hit& hit) {
    return isValidUtf8(hit.path) && isValidUtf8(hit.text);
  };
  if (!std::all_of(found.hits.begin(), found.hits.end(), isText)) {
    result.set("note", "Bytes that are not UTF-8 were replaced with U+FFFD.");
  }
  return result;
}

class ListFiles final : public LookingTool<ScanArguments> {
 public:
  ListFiles()
      : LookingTool(events::CallKind::search, "List", "list_files", listFilesDescription,
                    listFilesSchema) {}

  std::string titleOf(const ScanArguments& arguments) const override {
    std::string title = "List files";
    if (arguments.path) title += " " + *arguments.path;
    return title + " " + arguments.glob;
  }

  Task<call::Result> look(const call::Call& call, const ScanArguments& arguments,
                          std::optional<workspace::RootedPath> path) const override {
    const workspace::ScanScope scope = co_await scanScope(call, arguments, path, defaultListed);
    co_return co_await async::offload(async::Lane::search, [&] {
      const workspace::ScanResult found = workspace::listFiles(scope, call.stop);
      Json names = Json::array();
      for (const workspace::Hit& hit : found.hits) names.push(toValidUtf8(hit.path));
      return scanReport("files", std::move(names), found);
    });
  }
};

class Search final : public LookingTool<ScanArguments> {
 public:
  Search()
      : LookingTool(events::CallKind::search, "Search", "search", searchDescription, searchSchema) {
  }

  std::string titleOf(const ScanArguments& arguments) const override {
    return "Search for " + arguments.pattern;
  }

  Task<call::Result> look(const call::Call& call, const ScanArguments& arguments,
                          std::optional<workspace::RootedPath> path) const override {
    const workspace::ScanScope scope = co_await scanScope(call, arguments, path, defaultMatches);
    co_return co_await async::offload(async::Lane::search, [&] {
      const workspace::ScanResult found =
          workspace::searchFiles(scope, arguments.pattern, call.stop);
      Json matches = Json::array();
      for (const workspace::Hit& hit : found.hits) {
        matches.push(
            {{"path", toValidUtf8(hit.path)}, {"line", hit.line}, {"text", toValidUtf8(hit.text)}});
      }
      return scanReport("matches", std::move(matches), found);
    });
  }
};

}  // namespace

std::shared_ptr<call::Tool> listFilesTool() { return std::make_shared<ListFiles>(); }

std::shared_ptr<call::Tool> searchTool() { return std::make_shared<Search>(); }

}  // namespace lockstep::tools
