#include "server/tools/symbol_lookup.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "base/async/scope.hpp"
#include "protocol/lsp_types.hpp"
#include "server/tools/search.hpp"
#include "server/view/view.hpp"

namespace lockstep::tools {
namespace {

/// For all the questions of one call. A language server may still be loading the project.
constexpr std::chrono::seconds languageServerPatience{60};
/// The part of that time in which closed files are shown.
constexpr std::chrono::seconds showingPatience{30};
constexpr size_t mostFilesWithName = 2000;
constexpr size_t mostFilesShown = 100;
constexpr size_t filesShownAtOnce = 4;
constexpr size_t mostSpots = 30;
constexpr size_t longestSymbol = 500;

}  // namespace

bool hasLanguageServers(view::View& view, editor::LanguageServers::Question question) {
  const auto* servers = editor::LanguageServers::of(view.files.buffers.editor, question);
  return servers != nullptr && servers->attached();
}

SymbolLookup::SymbolLookup(const call::Call& call, Question question, ShownFiles& shown)
    : call_(call),
      arguments_(events::decode<SymbolArguments>(call.arguments)),
      name_(arguments_.symbol),
      servers_(editor::LanguageServers::of(call.view.files.buffers.editor, question)),
      deadline_(call.stop, languageServerPatience),
      shown_(shown),
      showingDeadline_(call.stop, showingPatience) {
  if (servers_ == nullptr) {
    throw Failure(Fault::unsupported,
                  "No editor with language servers is connected. Use search and apply_patch.");
  }
  if (name_.own.empty() || arguments_.symbol.size() > longestSymbol) {
    throw Failure(Fault::invalidArguments,
                  fmt::format("`symbol` must be a name of up to {} bytes, such as Shape.area.",
                              longestSymbol));
  }
  if (arguments_.line && !arguments_.path)
    throw Failure(Fault::invalidArguments, "`line` needs `path`. Give both, or neither.");
}

template <typename Answer>
Task<Answer> SymbolLookup::withinTime(Task<Answer> asking) {
  try {
    co_return co_await asking;
  } catch (const Cancelled&) {
    if (!deadline_.expired()) throw;
    throw Failure(Fault::ioError,
                  fmt::format("The editor's language server did not answer in {} seconds. Use "
                              "search instead.",
                              languageServerPatience.count()));
  }
}

std::string SymbolLookup::uriOf(const workspace::RootedPath& path) const {
  edits::Files& files = call_.view.files;
  if (const auto open = files.documents().find(path.absolute())) return open->uri;
  // The editor's language servers know a root by the name that the editor gave it.
  for (const auto& [alias, real] : files.locator.rootAliases()) {
    if (real == path.root) return protocol::uriOfPath(alias / path.relative);
  }
  return protocol::uriOfPath(path.absolute());
}

Task<SourceText> SymbolLookup::read(workspace::RootedPath path) {
  edits::Files& files = call_.view.files;
  const workspace::FileState state = co_await files.reader.state(std::move(path), call_.stop);
  const workspace::Counting counting = files.documents().counting();
  const auto decode = [&] { return SourceText(state, counting); };
  co_return co_await async::offload(decode);
}

Task<std::vector<editor::Location>> SymbolLookup::locations(Question question, Spot spot) {
  return withinTime(
      servers_->locations(question, uriOf(spot.path), spot.position, deadline_.token()));
}

Task<std::vector<editor::FileEdits>> SymbolLookup::proposeRename(Spot spot, std::string newName) {
  return withinTime(servers_->proposeRename(uriOf(spot.path), spot.position, std::move(newName),
                                            deadline_.token()));
}

/// To list a closed file's symbols, the editor opens it in its language server, which has read it
/// anew by the time it answers.
Task<> SymbolLookup::showEach(std::vector<ClosedFile>& waiting, std::stop_token stop) {
  while (!waiting.empty()) {
    const ClosedFile file = std::move(waiting.front());
    waiting.erase(waiting.begin());
    const std::optional<std::string> uri = uriOf(file.path);
    try {
      co_await servers_->symbols(name_.own, uri, stop);
      shown_[file.path.absolute()] = file.written;
    } catch (const Cancelled&) {
      leftFilesOut_ = true;
      co_return;
    } catch (const std::runtime_error&) {
      continue;  // No language server takes it.
    }
  }
}

Task<> SymbolLookup::show(std::set<std::string> names) {
  if (!servers_->relays(Question::symbols)) co_return;
  std::vector<ClosedFile> waiting =
      closedFilesAmong(call_, names, arguments_.path.value_or(""), shown_);
  if (waiting.size() > mostFilesShown) {
    waiting.resize(mostFilesShown);
    leftFilesOut_ = true;
  }
  async::TaskGroup showing;
  for (size_t count = 0; count < filesShownAtOnce; ++count)
    showing.spawn(showEach(waiting, showingDeadline_.token()));
  co_await showing.join();
  async::throwIfCancelled(call_.stop);
}

Task<> SymbolLookup::showPlacesOf(Spot spot) {
  if (!servers_->relays(Question::references)) co_return;
  std::vector<editor::Location> places;
  try {
    places = co_await locations(Question::references, std::move(spot));
  } catch (const Failure& failure) {
    if (failure.fault() != Fault::unsupported) throw;
  }
  std::set<std::string> names;
  for (const editor::Location& place : places) names.insert(place.path.native());
  co_await show(std::move(names));
}

Task<std::vector<SymbolLookup::Spot>> SymbolLookup::declarations(
    std::optional<workspace::RootedPath> file) {
  edits::Files& files = call_.view.files;
  std::optional<std::string> uri;
  if (file) uri = uriOf(*file);
  std::vector<editor::Symbol> symbols;
  try {
    symbols = co_await withinTime(servers_->symbols(name_.own, uri, deadline_.token()));
  } catch (const Failure& failure) {
    // In one file, the name can be found without that list.
    if (!file || failure.fault() != Fault::unsupported) throw;
  }
  std::vector<Spot> spots;
  for (const editor::Symbol& symbol : symbols) {
    if (spots.size() == mostSpots) break;
    if (!name_.names(symbol)) continue;
    try {
      const workspace::RootedPath path = files.locator.resolve(symbol.location.path.native());
      const SourceText source = co_await read(path);
      // The range may be the whole declaration's.
      const std::optional<size_t> start = source.offsetOf(symbol.location.range.start);
      if (const auto at = start ? source.findWord(name_.own, *start) : std::nullopt)
        spots.push_back({path, source.positionOf(*at), true});
    } catch (const Failure&) {
      async::throwIfCancelled(call_.stop);  // Otherwise it is gone, or not for the model to see.
    }
  }
  co_return spots;
}

Task<std::vector<SymbolLookup::Spot>> SymbolLookup::occurrences(workspace::RootedPath file) {
  const SourceText source = co_await read(file);
  const auto search = [&](size_t from, std::optional<size_t> onlyLine) {
    std::vector<Spot> spots;
    for (auto at = source.findWord(name_.own, from); at && spots.size() < mostSpots;
         at = source.findWord(name_.own, *at + 1)) {
      const workspace::Position position = source.positionOf(*at);
      if (onlyLine && position.line != *onlyLine) break;
      spots.push_back({file, position});
    }
    return spots;
  };
  std::vector<Spot> anywhere = search(0, std::nullopt);
  if (anywhere.empty()) {
    throw Failure(Fault::notFound, fmt::format("{} does not occur in {}. Check both with search.",
                                               name_.own, file.name));
  }
  if (!arguments_.line) co_return anywhere;

  const size_t line = *arguments_.line - 1;
  std::vector<Spot> onLine = search(source.offsetOf({line, 0}).value_or(std::string::npos), line);
  if (!onLine.empty()) co_return onLine;
  std::set<size_t> lines;
  for (const Spot& spot : anywhere) lines.insert(spot.position.line + 1);
  throw Failure(Fault::notFound,
                fmt::format("{} is not on line {} of {}. Give one of these lines: {}.", name_.own,
                            line + 1, file.name, fmt::join(lines, ", ")));
}

/// Two spots are one symbol if they lead to one definition, or to each other: some servers go from
/// a definition to its declaration. A spot that leads nowhere, as in a comment, is dropped, and so
/// is one that leads to a file as a whole, as in an `#include`.
Task<std::vector<SymbolLookup::Spot>> SymbolLookup::distinct(std::vector<Spot> spots) {
  if (spots.size() == 1 || !servers_->relays(Question::definition)) co_return spots;
  using Key = std::tuple<Path, size_t, size_t>;
  std::set<Key> seen;
  std::vector<Spot> kept;
  for (const Spot& spot : spots) {
    std::vector<editor::Location> targets;
    try {
      targets = co_await locations(Question::definition, spot);
    } catch (const Failure& failure) {
      // Some servers answer with an error where there is no symbol.
      if (failure.fault() != Fault::unsupported) throw;
    }
    const auto isAnotherFile = [&](const editor::Location& target) {
      return target.range == workspace::Range() &&
             workspace::realPath(target.path) != spot.path.absolute();
    };
    if (!spot.declares && std::ranges::all_of(targets, isAnotherFile)) continue;
    std::set<Key> keys = {{spot.path.absolute(), spot.position.line, spot.position.character}};
    for (const auto& [path, range] : targets)
      keys.emplace(workspace::realPath(path), range.start.line, range.start.character);
    if (std::ranges::none_of(keys, [&](const Key& key) { return seen.contains(key); }))
      kept.push_back(spot);
    seen.merge(keys);
  }
  if (kept.empty()) kept.push_back(spots.front());
  co_return kept;
}

Task<std::vector<SymbolLookup::Spot>> SymbolLookup::find() {
  std::optional<workspace::RootedPath> file;
  if (arguments_.path) file = call_.view.files.locator.resolve(*arguments_.path);
  const workspace::ScanResult holding =
      co_await searchForWord(call_, name_.own, workspace::Query::Output::files, mostFilesWithName);
  leftFilesOut_ = holding.truncated;
  std::set<std::string> names;
  for (const workspace::Hit& hit : holding.hits) names.insert(hit.path);
  co_await show(std::move(names));

  std::vector<Spot> spots;
  if (!arguments_.line) spots = co_await declarations(file);
  if (spots.empty() && file) spots = co_await occurrences(*file);
  if (spots.empty()) {
    throw Failure(Fault::notFound,
                  fmt::format("The editor's language servers list no {} in the workspace. They may "
                              "know only open files: find a use of it with search, and give that "
                              "`path` and `line`.",
                              arguments_.symbol));
  }
  co_return co_await distinct(std::move(spots));
}

}  // namespace lockstep::tools
