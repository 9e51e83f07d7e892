#include "server/context/mentions.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "protocol/lsp_types.hpp"
#include "server/context/git_diff.hpp"
#include "server/tools/diagnostics.hpp"
#include "server/tools/source_text.hpp"
#include "server/tools/symbol_name.hpp"
#include "workspace/scan/scan.hpp"

namespace lockstep::context {
namespace {

constexpr size_t mostFolderNames = 1000;
constexpr size_t mostOverloads = 10;
constexpr std::chrono::seconds symbolRangePatience{5};

/// A mention that names something.
struct Target {
  Mentioned item;
  std::optional<FilePart> part;
};

/// Looks at the disk, so it runs on the pool.
struct TargetFinder {
  workspace::Roots roots;
  /// A buffer need not have a file yet.
  std::set<Path> open;

  std::optional<Mentioned> existing(std::string_view name) const {
    try {
      const Path real = roots.resolve(name).absolute();
      if (!open.contains(real) && !tree::Stamp::of(real)) return std::nullopt;
      // As it was spelled, since a link's own name can make it sensitive.
      const Path spelled = roots.absolute(name).lexically_normal();
      const Path& path = workspace::realPath(spelled) == real ? spelled : real;
      return Mentioned{protocol::uriOfPath(path), path};
    } catch (const Failure&) {
      return std::nullopt;
    }
  }

  std::optional<Target> find(const Readings& readings) const {
    for (const std::string& name : readings) {
      if (name == diffMention || name == diagnosticsMention)
        return Target{{fmt::format("{}{}", mentionScheme, name)}};
      if (auto whole = existing(name)) return Target{std::move(*whole)};
      // Completion takes this mark for "ignored files too", so it may be left there.
      if (auto marked = name.starts_with('!') ? existing(name.substr(1)) : std::nullopt)
        return Target{std::move(*marked)};
    }
    // The shortest first, since a symbol's name would take any punctuation in.
    for (auto name = readings.rbegin(); name != readings.rend(); ++name) {
      std::optional<FilePart> part = FilePart::parse(*name);
      if (auto file = part ? existing(part->path) : std::nullopt)
        return Target{std::move(*file), std::move(part)};
    }
    return std::nullopt;
  }
};

/// Of whole lines, from 0. The last may lie past the end of the file.
workspace::Range rangeOfLines(const tools::SourceText& source, size_t first, size_t last) {
  const workspace::Position end = source.positionOf(source.text().size());
  return {{first, 0}, last < end.line ? workspace::Position{last + 1, 0} : end};
}

Task<std::vector<workspace::Range>> rangesOf(edits::Files& files, Path path, FilePart part,
                                             std::stop_token stop) {
  const workspace::FileState state =
      co_await files.reader.state(files.locator.resolve(path.native()), stop);
  const workspace::Counting counting = files.documents().counting();
  const auto decode = [&] { return tools::SourceText(state, counting); };
  const tools::SourceText source = co_await async::offload(decode);
  std::vector<workspace::Range> ranges;
  if (part.symbol.empty()) {
    if (source.offsetOf({part.firstLine - 1, 1}))
      ranges.push_back(rangeOfLines(source, part.firstLine - 1, part.lastLine - 1));
    co_return ranges;
  }
  auto* servers =
      editor::LanguageServers::of(files.buffers.editor, editor::LanguageServers::Question::symbols);
  if (servers == nullptr) co_return ranges;
  const tools::SymbolName name(part.symbol);
  const std::optional<std::string> uri =
      state.document ? state.document->uri : protocol::uriOfPath(path);
  const async::Deadline deadline(stop, symbolRangePatience);
  const std::vector<editor::Symbol> symbols =
      co_await servers->symbols(name.own, uri, deadline.token());
  for (const editor::Symbol& symbol : symbols) {
    const auto& [start, end] = symbol.location.range;
    if (ranges.size() < mostOverloads && name.names(symbol) && source.offsetOf({start.line, 1}))
      ranges.push_back(rangeOfLines(source, start.line, std::max(start.line, end.line)));
  }
  co_return ranges;
}

Task<Summary> summariseFolder(edits::Files& files, Path path, std::stop_token stop) {
  workspace::ScanScope scope;
  scope.roots = files.roots();
  scope.starts.push_back(files.locator.resolve(path.native()));
  scope.sensitive = files.locator.sensitive();
  scope.hidden = files.locator.privateFolders();
  scope.limit = mostFolderNames;
  scope.unsaved = co_await files.unsaved.states();
  std::erase_if(scope.unsaved, [&](const workspace::FileState& file) {
    return files.locator.isSensitive(file.path.absolute());
  });
  const auto list = [&] {
    workspace::ScanResult all = workspace::listFiles(scope, stop);
    if (!all.truncated) return all;
    // The top of a large tree says more than all of its first branch.
    scope.depth = 1;
    return workspace::listFiles(scope, stop);
  };
  const workspace::ScanResult found = co_await async::offload(async::Lane::search, list);
  const workspace::RootedPath& folder = scope.starts.front();
  Summary summary{(folder.name.empty() ? "." : folder.name) + '/',
                  found.hits.empty() ? "This folder has no files." : "This folder holds:"};
  for (const workspace::Hit& hit : found.hits) summary.text.append("\n").append(hit.path);
  if (found.truncated) summary.text += "\n[There are more.]";
  co_return summary;
}

}  // namespace

Task<std::vector<Mentioned>> resolveMentions(view::View& view, std::vector<Readings> mentions,
                                             std::stop_token stop) {
  std::vector<Mentioned> items;
  if (mentions.empty()) co_return items;
  TargetFinder finder{view.files.roots()};
  for (const workspace::Document& document : view.files.documents().all())
    finder.open.insert(document.path);
  std::vector<Target> targets;
  const auto findAll = [&] {
    for (const Readings& readings : mentions) {
      if (auto target = finder.find(readings)) targets.push_back(std::move(*target));
    }
  };
  co_await async::offload(findAll);

  for (const Target& target : targets) {
    std::vector<workspace::Range> ranges;
    try {
      if (target.part && target.item.path)
        ranges = co_await rangesOf(view.files, *target.item.path, *target.part, stop);
    } catch (const Failure&) {
      ranges.clear();  // The whole file is attached instead, or says why it cannot be.
    }
    if (ranges.empty()) items.push_back(target.item);
    for (const workspace::Range& range : ranges)
      items.push_back({target.item.uri, target.item.path, range});
  }
  co_return items;
}

Task<std::optional<Summary>> summarise(view::View& view, Mentioned item, std::stop_token stop) {
  if (item.path) {
    std::error_code error;
    if (!is_directory(*item.path, error)) co_return std::nullopt;
    co_return co_await summariseFolder(view.files, *item.path, stop);
  }
  if (!item.uri.starts_with(mentionScheme)) co_return std::nullopt;
  const std::string name = item.uri.substr(mentionScheme.size());
  Summary summary;
  if (name == diffMention) {
    summary.name = "git diff";
    summary.text = co_await gitDiff(view, stop);
  } else if (name == diagnosticsMention) {
    summary.name = name;
    summary.text = co_await tools::describeDiagnostics(view.files, stop);
  } else {
    throw Failure(Fault::notFound, "It names nothing in the workspace. Choose it again.");
  }
  // Before it is cut to fit, since part of a secret could not be recognised later.
  view.services.redactor.redact(summary.text);
  co_return summary;
}

}  // namespace lockstep::context
