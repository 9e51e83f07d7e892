#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "base/text.hpp"
#include "server/call/call_by_name.hpp"
#include "server/edits/excerpt.hpp"
#include "server/tools/apply_patch.hpp"
#include "server/tools/presenting.hpp"
#include "server/tools/search.hpp"
#include "server/tools/symbol_lookup.hpp"
#include "server/view/view.hpp"
#include "workspace/text/decoding.hpp"
#include "workspace/text/lines.hpp"

namespace lockstep::tools {
namespace {

constexpr size_t longestNewName = 500;
constexpr size_t longestRenameDiff = size_t{16} << 10;
constexpr size_t mostRemaining = 50;
constexpr size_t mostRemainingInSummary = 3;

constexpr const char* renameSymbolDescription =
    "Rename a function, type or variable wherever it is used, by the language servers of the "
    "user's editor. Prefer it to editing each use. It may miss comments, strings and some files, "
    "so the result lists where the old name remains.";

constexpr std::string_view renameSymbolSchema = R"({
  "type": "object",
  "properties": {
    "symbol": {"type": "string", "description": "Its name, such as area or Shape.area."},
    "newName": {"type": "string", "description": "The new identifier alone."},
    "path": {"type": "string", "description": "A file in which it occurs."},
    "line": {"type": "integer", "minimum": 1, "description": "A line of that file on which it occurs."}
  },
  "required": ["symbol", "newName"]
})";

[[noreturn]] void throwOutdatedRename(const std::string& name) {
  throw Failure(Fault::stale,
                fmt::format("{} is not as the language server last saw it, so nothing was renamed. "
                            "Call rename_symbol again, or use apply_patch.",
                            name));
}

/// Language servers and editors each count bytes that are not UTF-8 in their own way, so after such
/// bytes a column is only near the name. This moves the edits of one line onto it.
void alignWithName(const SourceText& source, size_t line,
                   const std::vector<workspace::TextEdit*>& edits, const std::string& name,
                   std::string_view oldName) {
  const std::string_view text = source.line(line);
  if (workspace::isAscii(text)) return;
  const size_t start = source.offsetOf({line, 0}).value_or(0);
  std::vector<size_t> words;
  for (auto at = source.findWord(oldName, start); at && *at < start + text.size();
       at = source.findWord(oldName, *at + 1)) {
    words.push_back(*at);
  }
  std::set<size_t> columns;
  for (const workspace::TextEdit* edit : edits) columns.insert(edit->range.start.character);

  for (workspace::TextEdit* edit : edits) {
    const size_t column = edit->range.start.character;
    std::vector<size_t> near = words;
    if (columns.size() == words.size())
      near = {words[static_cast<size_t>(std::distance(columns.begin(), columns.find(column)))]};
    std::erase_if(near, [&](size_t at) {
      // Each may have been taken for the first of four bytes.
      const auto slack = 3 * std::ranges::count_if(text.substr(0, at - start), [](char byte) {
                           return static_cast<unsigned char>(byte) >= 0x80U;
                         });
      const size_t own = source.positionOf(at).character;
      return std::max(own, column) - std::min(own, column) > static_cast<size_t>(slack);
    });
    if (near.empty()) throwOutdatedRename(name);
    if (near.size() > 1) {
      throw Failure(Fault::unsupported,
                    fmt::format("Line {} of {} is not UTF-8, so it is unclear which {} the "
                                "language server means. Nothing was renamed. Use apply_patch.",
                                line + 1, name, oldName));
    }
    edit->range = {source.positionOf(near.front()),
                   source.positionOf(near.front() + oldName.size())};
  }
}

/// Throws `stale` if the edits were plainly made for another text.
std::string renamedText(const SourceText& source, const editor::FileEdits& file,
                        const std::string& name, std::string_view oldName,
                        std::string_view newName) {
  struct Splice {
    size_t from;
    size_t to;
    std::string_view text;

    bool operator==(const Splice&) const = default;
  };
  const std::string_view before = source.text();
  std::vector<Splice> splices;
  splices.reserve(file.edits.size());
  for (const workspace::TextEdit& edit : file.edits) {
    const std::optional<size_t> from = source.offsetOf(edit.range.start);
    const std::optional<size_t> to = source.offsetOf(edit.range.end);
    if (!from || !to || *to < *from) throwOutdatedRename(name);
    // A closed file has no version, and a server's index of it may be old.
    if (!file.version && edit.text == newName &&
        (*to - *from != oldName.size() || source.findWord(oldName, *from) != from)) {
      throwOutdatedRename(name);
    }
    splices.push_back({*from, *to, edit.text});
  }
  std::ranges::stable_sort(splices, [](const Splice& left, const Splice& right) {
    return std::tie(left.from, left.to) < std::tie(right.from, right.to);
  });
  splices.erase(std::unique(splices.begin(), splices.end()), splices.end());

  const bool crlf = workspace::endingsOf(before) == workspace::Endings::crlf;
  std::string after;
  size_t done = 0;
  for (const Splice& splice : splices) {
    if (splice.from < done) {
      throw Failure(Fault::unsupported,
                    fmt::format("The language server's edits to {} overlap, so nothing was "
                                "renamed. Use apply_patch.",
                                name));
    }
    after += before.substr(done, splice.from - done);
    after += crlf ? workspace::withEndings(splice.text, "\r\n") : std::string(splice.text);
    done = splice.to;
  }
  return after.append(before.substr(done));
}

/// Makes a patch of what the language server proposes.
class Rename {
 public:
  Rename(const call::Call& call, std::string newName)
      : call_(call),
        files_(call.view.files),
        newName_(std::move(newName)),
        lookup_(call, SymbolLookup::Question::rename, shown_) {
    for (workspace::Document& document : files_.documents().all())
      buffersAtStart_.emplace(document.path, std::move(document.text));
  }

  const std::string& oldName() const { return lookup_.name().own; }

  /// The arguments for `preparePatch`.
  Task<Json> plan() {
    const std::vector<SymbolLookup::Spot> spots = co_await lookup_.find();
    requireOne(spots);
    co_await lookup_.showPlacesOf(spots.front());
    std::vector<editor::FileEdits> proposed =
        co_await lookup_.proposeRename(spots.front(), newName_);
    // Typing there could have put another symbol under the position.
    requireUntouched(spots.front().path);

    Json entries = Json::array();
    const std::map<std::string, editor::FileEdits> byName = gather(std::move(proposed));
    for (const auto& named : byName) {
      Json entry = co_await entryFor(named.second);
      entries.push(std::move(entry));
    }
    if (byName.empty()) {
      throw Failure(Fault::notFound,
                    "The language server found nothing to rename there. Give the `path` and `line` "
                    "of a use in code, or use apply_patch.");
    }
    co_return Json::object().set("files", std::move(entries));
  }

 private:
  void requireOne(const std::vector<SymbolLookup::Spot>& spots) const {
    if (spots.size() == 1) return;
    std::vector<std::string> places;
    places.reserve(spots.size());
    for (const SymbolLookup::Spot& spot : spots)
      places.push_back(fmt::format("{}:{}", spot.path.name, spot.position.line + 1));
    throw Failure(Fault::ambiguous,
                  fmt::format("Different things are named {}, at {}. Give the `path` and `line` of "
                              "a place where only the one that you mean occurs.",
                              lookup_.name().own, join(places, ", ")));
  }

  void requireUntouched(const workspace::RootedPath& path) const {
    const auto before = buffersAtStart_.find(path.absolute());
    const std::optional<workspace::Document> now = files_.documents().find(path.absolute());
    if (now && before != buffersAtStart_.end() && before->second != now->text)
      throwOutdatedRename(path.name);
  }

  /// Half a rename would break the code, so one file that may not be changed stops it all.
  std::map<std::string, editor::FileEdits> gather(std::vector<editor::FileEdits> proposed) const {
    std::map<std::string, editor::FileEdits> byName;
    for (editor::FileEdits& file : proposed) {
      if (file.edits.empty()) continue;
      try {
        editor::FileEdits& all = byName[files_.locator.resolve(file.path.native()).name];
        all.path = std::move(file.path);
        if (file.version) all.version = file.version;
        all.edits.insert(all.edits.end(), file.edits.begin(), file.edits.end());
      } catch (const Failure& failure) {
        throw Failure(failure.fault(), fmt::format("Nothing was renamed, because one of the files "
                                                   "cannot be changed. {}",
                                                   failure.what()));
      }
    }
    return byName;
  }

  Task<Json> entryFor(const editor::FileEdits& file) {
    const workspace::RootedPath path = files_.locator.resolve(file.path.native());
    const workspace::FileState state = co_await files_.reader.state(path, call_.stop);
    const workspace::Content& content = edits::requireContent(state);
    requireUntouched(path);
    editor::FileEdits checked = file;
    if (!state.document) {
      checked.version.reset();
    } else if (state.source != workspace::Source::buffer ||
               file.version.value_or(state.document->version) != state.document->version) {
      throwOutdatedRename(path.name);
    }
    files_.versions.add(path, content);
    const workspace::Counting counting = files_.documents().counting();
    const auto edit = [&] {
      const SourceText source(state, counting);
      if (!state.document && !isValidUtf8(content.bytes())) {
        std::map<size_t, std::vector<workspace::TextEdit*>> byLine;
        for (workspace::TextEdit& one : checked.edits) {
          if (one.text == newName_) byLine[one.range.start.line].push_back(&one);
        }
        for (const auto& [line, edits] : byLine)
          alignWithName(source, line, edits, path.name, oldName());
      }
      return renamedText(source, checked, path.name, oldName(), newName_);
    };
    std::string after = co_await async::offload(edit);
    co_return Json::object()
        .set("path", path.absolute().native())
        .set("digest", content.digest())
        .set("content", std::move(after));
  }

  const call::Call& call_;
  edits::Files& files_;
  std::string newName_;
  /// Empty at first: a language server may have been restarted since an earlier call.
  ShownFiles shown_;
  SymbolLookup lookup_;
  std::map<Path, workspace::Text> buffersAtStart_;
};

/// Applies the patch, and then looks for what the language server missed.
class CheckedRename final : public call::Action {
 public:
  CheckedRename(const call::Call& call, std::unique_ptr<call::Action> patch, std::string oldName)
      : call_(call), patch_(std::move(patch)), oldName_(std::move(oldName)) {
    intent = patch_->intent;
  }

  Task<call::Result> execute(const call::Consent& consent) override {
    call::Result result = co_await patch_->execute(consent);
    workspace::ScanResult found;
    try {
      found =
          co_await searchForWord(call_, oldName_, workspace::Query::Output::lines, mostRemaining);
    } catch (const std::runtime_error&) {
      // The files are written, so the call has not failed.
      result.fields.set("note", "The search for the old name did not finish. Use search.");
    }
    if (found.hits.empty()) co_return result;
    Json places = Json::array();
    for (const workspace::Hit& hit : found.hits) {
      places.push(Json::object()
                      .set("path", toValidUtf8(hit.path))
                      .set("line", hit.line)
                      .set("text", toValidUtf8(trim(hit.text))));
    }
    result.fields.set("remaining", Json::object()
                                       .set("name", oldName_)
                                       .set("places", std::move(places))
                                       .set("truncated", found.truncated));
    co_return result;
  }

 private:
  const call::Call& call_;
  std::unique_ptr<call::Action> patch_;
  std::string oldName_;
};

void presentRemaining(const Json& remaining, call::ResultText& text) {
  if (remaining.isNull()) return;
  text.remark(fmt::format("{} still occurs here. Change those that mean the same thing:",
                          remaining["name"].text()));
  for (const Json& place : remaining["places"].items()) {
    text.add(fmt::format("{}:{}: {}", place["path"].text(), place["line"].integer(),
                         place["text"].text()));
  }
  if (remaining["truncated"].boolean()) text.remark("There are more. Use search for the rest.");
}

std::string summariseRemaining(const Json& remaining) {
  std::vector<std::string> paths;
  for (const Json& place : remaining["places"].items()) {
    if (paths.empty() || paths.back() != place["path"].text())
      paths.push_back(place["path"].text());
  }
  if (paths.empty()) return "";
  const bool more = paths.size() > mostRemainingInSummary || remaining["truncated"].boolean();
  paths.resize(std::min(paths.size(), mostRemainingInSummary));
  return fmt::format("; {} remains in {}{}", remaining["name"].text(), join(paths, ", "),
                     more ? " and more" : "");
}

class RenameSymbol final : public call::Tool {
 public:
  const call::ToolSpec& spec() const override { return spec_; }

  Task<bool> canWork(const call::SessionContext& /*session*/, view::View& view) const override {
    co_return hasLanguageServers(view, SymbolLookup::Question::rename);
  }

  events::CallWording describe(const Json& arguments) const override {
    events::CallWording wording{
        events::CallKind::edit,
        fmt::format("Rename {} to {}", arguments["symbol"].text(), arguments["newName"].text())};
    if (arguments["path"].isString()) wording.paths.push_back(arguments["path"].text());
    return wording;
  }

  Task<std::unique_ptr<call::Action>> prepare(const call::Call& call) override {
    const std::string newName(trim(call.arguments["newName"].text()));
    if (newName.empty() || newName.size() > longestNewName ||
        newName.find_first_of("\r\n") != std::string::npos) {
      throw Failure(Fault::invalidArguments,
                    fmt::format("`newName` must be one name of up to {} bytes.", longestNewName));
    }
    co_await call.view.files.writer.recover(&call.session);
    Rename renaming(call, newName);
    const Json patch = co_await renaming.plan();
    std::unique_ptr<call::Action> action = co_await preparePatch(call, patch);
    const std::vector<std::string>& paths = action->intent.paths;
    action->intent.title =
        fmt::format("{} in {}", describe(call.arguments).title,
                    paths.size() <= 3 ? join(paths, ", ") : fmt::format("{} files", paths.size()));
    co_return std::make_unique<CheckedRename>(call, std::move(action), renaming.oldName());
  }

  /// The model did not write this diff, so it is shown it.
  void present(const Json& /*arguments*/, call::ResultText& text) const override {
    const Json diff = text.take("diff");
    presentPatch(text);
    presentRemaining(text.take("remaining"), text);
    if (diff.text().size() <= longestRenameDiff) text.add(diff.text());
  }

  std::string summarise(const Json& result) const override {
    return summarisePatch(result) + summariseRemaining(result["remaining"]);
  }

 private:
  call::ToolSpec spec_{call::renameSymbolTool, renameSymbolDescription,
                       Json::parse(renameSymbolSchema)};
};

}  // namespace

std::shared_ptr<call::Tool> renameSymbolTool() { return std::make_shared<RenameSymbol>(); }

}  // namespace lockstep::tools
