#include "server/context/file_suggestions.hpp"

#include <algorithm>
#include <set>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "protocol/lsp_types.hpp"
#include "server/context/mention_syntax.hpp"
#include "server/index/path_index.hpp"

namespace lockstep::context {
namespace {

/// A name that would not survive JSON or a line of a prompt cannot be mentioned.
bool isMentionable(std::string_view name) {
  return isValidUtf8(name) && name.find_first_of("\r\n") == std::string_view::npos;
}

bool isReachable(const edits::Locator& locator, const Path& path) {
  try {
    locator.resolve(path.native());
    return true;
  } catch (const Failure&) {
    return false;
  }
}

Suggestion suggestionOfPath(const std::string& name, std::string uri, int score) {
  const bool misread = name == diffMention || name == diagnosticsMention;
  return {.label = name,
          .kind = name.ends_with('/') ? "folder" : "file",
          .uri = std::move(uri),
          .insertText = writeMention(misread ? "./" + name : name),
          .score = score};
}

}  // namespace

FileList& FileSuggestions::listOf(const Path& root, const Request& request) {
  const auto excluded = [root, own = request.locator.privateFolders()](const std::string& path) {
    return std::ranges::find(own, root / path) != own.end();
  };
  return lists_
      .try_emplace({root, request.ignored}, root, watchers_.of(root), request.ignored, excluded)
      .first->second;
}

std::vector<Suggestion> FileSuggestions::suggest(Request request, const std::stop_token& stop) {
  const edits::Locator& locator = request.locator;
  const std::vector<Path> roots = index::outermostRoots(locator.roots());
  std::string_view typed = request.query;
  if (typed.starts_with("./")) typed.remove_prefix(2);
  for (const Path& root : roots) {
    if (const std::string start = root / ""; typed.starts_with(start))
      typed.remove_prefix(start.size());
  }
  const FuzzyQuery query(typed);

  std::vector<Suggestion> found;
  std::set<Path> open;
  std::ranges::sort(request.open, std::greater(), &workspace::Document::revision);
  for (const workspace::Document& document : request.open) {
    const std::optional<workspace::RootedPath> path = locator.roots().locate(document.path);
    const std::optional<int> score = path ? query.score(path->relative) : std::nullopt;
    if (!path || !score || !isMentionable(path->name) || locator.isSensitive(document.path))
      continue;
    // With nothing typed yet, the one that was changed last is the likeliest.
    found.push_back(suggestionOfPath(path->name, document.uri,
                                     typed.empty() ? -static_cast<int>(found.size()) : *score));
    found.back().detail = "open";
    found.back().tier = 2;
    open.insert(document.path);
  }

  std::erase_if(lists_, [&](const auto& list) {
    return std::ranges::find(roots, list.first.first) == roots.end();
  });
  for (const Path& root : roots) {
    FileList& list = listOf(root, request);
    list.refresh(stop);
    const auto wanted = [&](const FileList::Entry& entry) {
      const std::string_view path = entry.path;
      const bool sensitive =
          path.ends_with('/')
              ? locator.sensitive().coversForCertain(path.substr(0, path.size() - 1))
              : locator.sensitive().covers(path);
      return !sensitive && isMentionable(path) &&
             (!entry.isLink || isReachable(locator, root / entry.path));
    };
    for (const auto& [score, entry] : list.best(query, request.limit, wanted)) {
      const bool isFolder = entry->path.ends_with('/');
      const Path path = root / entry->path.substr(0, entry->path.size() - (isFolder ? 1 : 0));
      if (open.contains(path)) continue;
      found.push_back(suggestionOfPath(locator.roots().nameOf(path) + (isFolder ? "/" : ""),
                                       protocol::uriOfPath(path), score));
    }
  }
  return found;
}

}  // namespace lockstep::context
