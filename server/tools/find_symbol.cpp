#include <fmt/format.h>

#include <set>

#include "base/text.hpp"
#include "server/call/call_by_name.hpp"
#include "server/tools/presenting.hpp"
#include "server/tools/read_only_tool.hpp"
#include "server/tools/symbol_lookup.hpp"

namespace lockstep::tools {
namespace {

constexpr size_t mostLocations = 200;
constexpr size_t locationTextBytes = 300;

constexpr const char* findSymbolDescription =
    "Find where a function, type or variable is defined or used, by the language servers of the "
    "user's editor. Unlike search, it tells apart things of the same name. It sees unsaved "
    "changes, but may miss files that the server has not indexed.";

constexpr std::string_view findSymbolSchema = R"({
  "type": "object",
  "properties": {
    "symbol": {"type": "string", "description": "Its name, such as area or Shape.area."},
    "what": {"type": "string", "enum": ["definition", "references"], "description": "Default: definition."},
    "path": {"type": "string", "description": "A file in which it occurs."},
    "line": {"type": "integer", "minimum": 1, "description": "A line of that file on which it occurs."}
  },
  "required": ["symbol"]
})";

/// Real paths with lines from 0, in order.
using Places = std::set<std::pair<Path, size_t>>;

Task<Places> placesOf(SymbolLookup& lookup, SymbolLookup::Question question) {
  Places places;
  const std::vector<SymbolLookup::Spot> spots = co_await lookup.find();
  for (const SymbolLookup::Spot& spot : spots) {
    if (spot.declares && question == SymbolLookup::Question::definition)
      places.emplace(spot.path.absolute(), spot.position.line);
    if (question == SymbolLookup::Question::references) co_await lookup.showPlacesOf(spot);
    const std::vector<editor::Location> found = co_await lookup.locations(question, spot);
    for (const editor::Location& location : found)
      places.emplace(location.path, location.range.start.line);
  }
  co_return places;
}

/// A file outside the workspace is named but not read: `read_file` decides whether it may be.
Task<Json> describePlaces(const call::Call& call, SymbolLookup& lookup, Places places) {
  const edits::Locator& locator = call.view.files.locator;
  Json::Array shown;
  std::set<std::pair<std::string, size_t>> listed;
  size_t hidden = 0;
  bool truncated = false;
  Path current;
  std::string name;
  std::optional<SourceText> source;
  for (const auto& [path, line] : places) {
    truncated = shown.size() == mostLocations;
    if (truncated) break;
    if (path != current) {
      current = path;
      source.reset();
      const Path real = workspace::realPath(path);
      name = locator.roots().nameOf(real);
      try {
        source = co_await lookup.read(locator.resolve(path.native()));
      } catch (const Failure& failure) {
        async::throwIfCancelled(call.stop);
        if (failure.fault() == Fault::sensitivePath ||
            locator.sensitive().covers(real.relative_path().native())) {
          name.clear();
        }
      }
    }
    if (name.empty()) {
      ++hidden;
    } else if (listed.emplace(name, line).second) {
      Json place{{"path", name}, {"line", line + 1}};
      if (source) {
        // Before it is cut, since part of a secret could not be recognised later.
        const std::string text =
            call.view.services.redactor.redacted(toValidUtf8(trim(source->line(line))));
        place.set("text", firstLine(text, locationTextBytes));
      }
      shown.push_back(std::move(place));
    }
  }
  Json result{{"locations", std::move(shown)}, {"truncated", truncated}};
  if (lookup.leftFilesOut()) result.set("incomplete", true);
  if (hidden > 0)
    result.set("note", fmt::format("{} more in files that may hold secrets.", hidden));
  co_return result;
}

class FindSymbol final : public ReadOnlyTool<SymbolArguments> {
 public:
  FindSymbol()
      : ReadOnlyTool(events::CallKind::search, "Find a symbol in", call::findSymbolTool,
                     findSymbolDescription, findSymbolSchema) {}

  Task<bool> canWork(const call::SessionContext& /*session*/, view::View& view) const override {
    co_return hasLanguageServers(view, SymbolLookup::Question::definition);
  }

  std::string titleOf(const SymbolArguments& arguments) const override {
    return (arguments.what == "references" ? "Find references to " : "Find the definition of ") +
           arguments.symbol;
  }

  Task<call::Result> look(const call::Call& call, const SymbolArguments& arguments,
                          std::optional<Place> /*path*/) const override {
    const auto question = arguments.what == "references" ? SymbolLookup::Question::references
                                                         : SymbolLookup::Question::definition;
    SymbolLookup lookup(call, question, shown_);
    Places places = co_await placesOf(lookup, question);
    co_return co_await describePlaces(call, lookup, std::move(places));
  }

  void present(const Json& /*arguments*/, call::ResultText& text) const override {
    const Json found = text.take("locations");
    for (const Json& place : found.items()) {
      text.add(fmt::format("{}:{}: {}", place["path"].text(), place["line"].integer(),
                           place["text"].text()));
    }
    if (found == Json::array()) text.remark("The language server found none. Try search.");
    if (text.take("truncated").boolean()) text.remark("There are more. Use search for the rest.");
    if (text.take("incomplete").boolean())
      text.remark("The language server has not read every file with this name. Check with search.");
  }

  std::string summarise(const Json& result) const override {
    return counted(result["locations"], "place", "places");
  }

 private:
  mutable ShownFiles shown_;
};

}  // namespace

std::shared_ptr<call::Tool> findSymbolTool() { return std::make_shared<FindSymbol>(); }

}  // namespace lockstep::tools
