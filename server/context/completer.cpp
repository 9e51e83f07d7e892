#include "server/context/completer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "base/url.hpp"
#include "protocol/lsp_types.hpp"
#include "server/context/file_suggestions.hpp"
#include "server/context/mention_syntax.hpp"
#include "server/extensions/extensions.hpp"
#include "server/tools/symbol_name.hpp"
#include "server/view/view.hpp"
#include "workspace/paths/git_layout.hpp"

namespace lockstep::context {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int64_t usualSuggestions = 50;
constexpr int64_t mostSuggestions = 500;
constexpr size_t longestQuery = 1024;
constexpr size_t mostSymbolQuestions = 4;
/// How long an answer waits for a server that has been prompt so far.
constexpr std::chrono::milliseconds briefWait{100};
constexpr std::chrono::seconds backgroundPatience{10};
/// How long what a server has said is taken to hold.
constexpr std::chrono::seconds answerLifetime{15};

/// What a query asks about symbols: `name` anywhere, or `file#name`.
struct SymbolQuery {
  std::string name;
  /// The file's name in the workspace, and its URI.
  std::string file;
  std::optional<std::string> uri;

  /// The same for queries that the editor gives the same answer to.
  std::string question() const { return uri.value_or(name); }
};

std::optional<SymbolQuery> symbolQueryOf(const std::string& query, edits::Files& files) {
  const size_t mark = query.rfind('#');
  if (mark == std::string::npos) {
    if (query.size() < 2 || query.find('/') != std::string::npos) return std::nullopt;
    return SymbolQuery{query, "", std::nullopt};
  }
  try {
    const workspace::RootedPath path = files.locator.resolve(query.substr(0, mark));
    const auto open = files.documents().find(path.absolute());
    std::error_code missing;
    if (!open && !std::filesystem::is_regular_file(path.absolute(), missing)) return std::nullopt;
    return SymbolQuery{query.substr(mark + 1), path.name,
                       open ? open->uri : protocol::uriOfPath(path.absolute())};
  } catch (const Failure&) {
    return std::nullopt;  // It could not be attached.
  }
}

std::vector<Suggestion> suggestSymbols(const std::vector<editor::Symbol>& symbols,
                                       const SymbolQuery& wanted,
                                       const FileSuggestions::Request& request) {
  const FuzzyQuery query(wanted.name);
  std::vector<std::pair<int, const editor::Symbol*>> matches;
  for (const editor::Symbol& symbol : symbols) {
    std::optional<int> score = query.score(tools::SymbolName(symbol.name).own);
    if (!score) score = query.score(fmt::format("{}::.{}", symbol.container, symbol.name));
    if (score) matches.emplace_back(*score, &symbol);
  }
  std::ranges::stable_sort(matches, std::greater(), [](const auto& match) { return match.first; });

  std::vector<Suggestion> found;
  std::set<std::string> named;
  for (const auto& [score, symbol] : matches) {
    if (found.size() == request.limit) break;
    std::string file;
    try {
      file = request.locator.resolve(symbol->location.path.native()).name;
    } catch (const Failure&) {
      continue;  // It could not be attached.
    }
    if (wanted.uri && file != wanted.file) continue;
    const std::string name = fmt::format("{}#{}", file, tools::SymbolName(symbol->name).own);
    if (name.find_first_of("\r\n") != std::string::npos || !named.insert(name).second) continue;
    std::string escaped;
    for (const std::string_view piece : split(name, '%'))
      escaped.append(piece.data() == name.data() ? "" : "%25").append(withUrlEscapes(piece));
    const std::string detail = fmt::format("{} {}:{}", firstLine(symbol->kind, 40), file,
                                           symbol->location.range.start.line + 1);
    found.push_back({firstLine(symbol->name, 200), "symbol",
                     fmt::format("{}{}", mentionScheme, escaped), writeMention(name),
                     std::string(trim(detail)), score});
  }
  return found;
}

void suggestWord(std::vector<Suggestion>& found, const std::string& typed, std::string_view word,
                 const char* detail) {
  const std::string name(word);
  const std::optional<int> score = FuzzyQuery(typed).score(name);
  if (!score) return;
  found.push_back({name, name, fmt::format("{}{}", mentionScheme, name), writeMention(name), detail,
                   *score, typed.empty() ? 1 : 0});
}

Json encodeSuggestions(std::vector<Suggestion> found, size_t limit) {
  std::ranges::sort(found, [](const Suggestion& left, const Suggestion& right) {
    return std::tie(right.tier, right.score, left.label, left.uri) <
           std::tie(left.tier, left.score, right.label, right.uri);
  });
  found.resize(std::min(found.size(), limit));
  Json items = Json::array();
  for (const Suggestion& one : found) {
    Json item{
        {"label", one.label}, {"kind", one.kind}, {"uri", one.uri}, {"insertText", one.insertText}};
    if (!one.detail.empty()) item.set("detail", one.detail);
    items.push(std::move(item));
  }
  return items;
}

}  // namespace

struct Completer::State {
  view::View& view;
  extensions::Extensions& extensions;
  FileSuggestions files;
  async::Mutex listing;

  /// The editor's latest answer, which is to the question with this number.
  std::shared_ptr<const std::vector<editor::Symbol>> symbols;
  std::string symbolsQuery;
  Clock::time_point symbolsAt;
  uint64_t symbolsAnswered = 0;
  uint64_t symbolsAsked = 0;
  size_t openQuestions = 0;
  bool symbolsAreSlow = false;

  std::optional<Clock::time_point> resourcesAt;
  bool listingResources = false;

  async::Condition answered;
  async::TaskGroup background;
  std::stop_source closing;

  Task<> askForSymbols(editor::LanguageServers& servers, SymbolQuery query) {
    const uint64_t number = ++symbolsAsked;
    const Clock::time_point start = Clock::now();
    ++openQuestions;
    const async::Deadline deadline(closing.get_token(), backgroundPatience);
    std::vector<editor::Symbol> found;
    try {
      found = co_await servers.symbols(query.name, query.uri, deadline.token());
    } catch (const std::runtime_error&) {
      found.clear();  // The rest is still worth suggesting.
    }
    --openQuestions;
    if (number > symbolsAnswered) {
      symbolsAnswered = number;
      symbols = std::make_shared<const std::vector<editor::Symbol>>(std::move(found));
      symbolsQuery = query.question();
      symbolsAt = Clock::now();
      symbolsAreSlow = symbolsAt - start > briefWait;
    }
    answered.notify();
  }

  Task<> listResources() {
    listingResources = true;
    const async::Deadline deadline(closing.get_token(), backgroundPatience);
    co_await extensions.refreshResources(deadline.token());
    listingResources = false;
    resourcesAt = Clock::now();
    answered.notify();
  }

  /// Puts the questions, and waits a moment for those whose answers are likely to come in it.
  /// Returns whether symbols are wanted.
  Task<bool> askServers(std::optional<SymbolQuery> query, std::stop_token stop) {
    bool awaitsResources = false;
    if (!listingResources && (!resourcesAt || Clock::now() - *resourcesAt > answerLifetime)) {
      awaitsResources = !resourcesAt;
      background.spawn(listResources());
    }
    if (Clock::now() - symbolsAt > answerLifetime) symbols.reset();
    auto* servers = editor::LanguageServers::of(view.files.buffers.editor,
                                                editor::LanguageServers::Question::symbols);
    const bool wanted = servers != nullptr && servers->attached() && query.has_value();
    uint64_t awaited = 0;
    if (wanted && openQuestions < mostSymbolQuestions) {
      background.spawn(askForSymbols(*servers, std::move(*query)));
      if (!symbolsAreSlow) awaited = symbolsAsked;
    }
    const async::Deadline moment(stop, briefWait);
    try {
      while (symbolsAnswered < awaited || (awaitsResources && listingResources))
        co_await answered.wait(moment.token());
    } catch (const Cancelled&) {
      async::throwIfCancelled(stop);
      symbolsAreSlow = symbolsAreSlow || symbolsAnswered < awaited;
    }
    co_return wanted;
  }

  void suggestResources(std::vector<Suggestion>& found, const std::string& typed) const {
    const FuzzyQuery query(typed);
    for (const extensions::ResourceSummary& resource : extensions.resources()) {
      // An empty optional is less than any score.
      const std::optional<int> score =
          std::max(query.score(resource.address), query.score(resource.name));
      if (!score) continue;
      found.push_back({resource.address, "resource",
                       fmt::format("{}{}", extensions::resourceScheme, resource.address),
                       "@" + resource.address, resource.name, *score, typed.empty() ? -1 : 0});
    }
  }
};

Completer::Completer(view::View& view, tree::Watchers& watchers, extensions::Extensions& extensions)
    : state_(new State{view, extensions, FileSuggestions(watchers)}) {}

Completer::~Completer() = default;

Task<Json> Completer::complete(const JsonReader& params, std::stop_token stop) {
  State& state = *state_;
  edits::Files& files = state.view.files;
  std::string_view typed = params["query"].text();
  if (typed.size() > longestQuery)
    params["query"].reject(fmt::format("may have {} bytes", longestQuery));
  bool ignored = params["ignored"].booleanOr(false);
  for (; typed.starts_with('!') || typed.starts_with('"'); typed.remove_prefix(1))
    ignored = ignored || typed.starts_with('!');
  if (typed.ends_with('"')) typed.remove_suffix(1);
  const auto limit = static_cast<size_t>(
      std::min(params["limit"].optionalInteger(1).value_or(usualSuggestions), mostSuggestions));
  const std::string query(typed);

  const std::optional<SymbolQuery> symbolQuery = symbolQueryOf(query, files);
  const bool withSymbols = co_await state.askServers(symbolQuery, stop);
  const async::Mutex::Guard alone = co_await state.listing.lock(stop);
  const auto symbols = withSymbols ? state.symbols : nullptr;
  const bool incomplete =
      state.listingResources ||
      (withSymbols && (symbols == nullptr || state.symbolsQuery != symbolQuery->question()));
  const FileSuggestions::Request request{
      files.locator, files.documents().all(), query,
      ignored ? FileList::Ignored::included : FileList::Ignored::leftOut, limit};
  // Not `stop`: each key cancels the request before it, and the first walk would never end.
  const std::stop_token closing = state.closing.get_token();
  const auto search = [&] {
    std::vector<Suggestion> all = state.files.suggest(request, closing);
    if (symbols)
      std::ranges::move(suggestSymbols(*symbols, *symbolQuery, request), std::back_inserter(all));
    const auto inGit = [](const Path& root) { return workspace::findGitLayout(root).has_value(); };
    if (std::ranges::any_of(request.locator.roots().paths(), inGit))
      suggestWord(all, query, diffMention, "The changes since the last commit");
    return all;
  };
  std::vector<Suggestion> found = co_await async::offload(search);
  if (files.buffers.editor != nullptr && files.buffers.editor->native())
    suggestWord(found, query, diagnosticsMention, "The editor's errors and warnings");
  state.suggestResources(found, query);

  Json result{{"items", encodeSuggestions(std::move(found), limit)}};
  if (incomplete) result.set("incomplete", true);
  co_return result;
}

Task<> Completer::shutdown() {
  state_->closing.request_stop();
  co_await state_->background.join();
  const async::Mutex::Guard idle = co_await state_->listing.lock();
}

}  // namespace lockstep::context
