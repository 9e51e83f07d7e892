#include "server/drafts/merge_changes.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/base64.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"
#include "server/drafts/merge_format.hpp"
#include "workspace/tree/folder.hpp"

namespace lockstep::drafts {
namespace {

constexpr size_t mostMergedBytes = size_t{256} << 20;

Json encodeSide(const std::optional<workspace::Content>& side) {
  if (!side) return nullptr;
  return {{"data", toBase64(side->bytes())}, {"mode", side->mode}, {"symlink", side->symlink}};
}

[[noreturn]] void throwDamagedChanges(const Path& file) {
  throw Failure(Fault::ioError, fmt::format("{} is missing or damaged.", file.string()));
}

std::optional<workspace::Content> decodeSide(const Json& side, const Path& file) {
  if (side.isNull()) return std::nullopt;
  std::optional<std::string> bytes = fromBase64(side["data"].text());
  if (!bytes) throwDamagedChanges(file);
  workspace::Content content(std::move(*bytes));
  if (side["mode"].isInteger()) content.mode = static_cast<uint32_t>(side["mode"].integer());
  content.symlink = side["symlink"].boolean();
  return content;
}

/// The change with only those of its hunks that are `wanted`, which it takes from there.
std::optional<review::NetChange> withHunks(review::NetChange change,
                                           std::set<std::string>& wanted) {
  const std::vector<review::HunkView> hunks = change.view().hunks;
  std::optional<std::set<std::string>> others(std::in_place);
  for (const review::HunkView& hunk : hunks) {
    if (wanted.erase(hunk.id) == 0) others->insert(hunk.id);
  }
  if (others->size() == hunks.size()) return std::nullopt;
  // A link has no parts.
  if (change.before && change.after && (change.before->symlink || change.after->symlink))
    return change;
  if (const auto without = change.reverse(others)) change.after = without->after;
  return change;
}

}  // namespace

void findMoves(Changes& changes, const review::ChangesByPath& logged) {
  std::set<std::string> gone;
  std::multimap<std::string, std::string> goneByDigest;
  for (const review::NetChange& change : changes) {
    if (change.notKept || !change.before || change.after) continue;
    gone.insert(change.path);
    if (!change.before->bytes().empty()) goneByDigest.emplace(change.before->digest(), change.path);
  }
  for (const bool byLog : {true, false}) {
    for (review::NetChange& change : changes) {
      if (change.notKept || change.before || !change.after || !change.from.empty()) continue;
      std::string from;
      if (byLog) {
        from = review::firstNameOf(logged, change.path);
      } else if (goneByDigest.count(change.after->digest()) == 1) {
        from = goneByDigest.find(change.after->digest())->second;
      }
      if (gone.erase(from) > 0) change.from = std::move(from);
    }
  }
}

std::vector<review::FileView> viewsOf(const Changes& changes, checkpoints::Store& store,
                                      const workspace::Roots& roots) {
  std::vector<review::FileView> views;
  views.reserve(changes.size());
  for (const review::NetChange& change : changes) {
    change.keep(store);
    review::FileView& view = views.emplace_back(change.view());
    if (!change.from.empty()) view.from = change.from;
    view.diff = review::readableDiff(roots, change.path, std::move(view.diff));
    for (review::HunkView& hunk : view.hunks)
      hunk.diff = review::readableDiff(roots, change.path, std::move(hunk.diff));
  }
  return views;
}

Chosen choose(const Changes& changes, const Choice& choice) {
  std::set<std::string> missing;
  if (choice.hunks) missing.insert(choice.hunks->begin(), choice.hunks->end());
  Chosen chosen;
  std::map<std::string, review::NetChange> taken;
  for (const review::NetChange& change : changes) {
    if (choice.path && !tree::isAtOrBelow(change.path, *choice.path)) continue;
    std::optional<review::NetChange> part = choice.hunks ? withHunks(change, missing) : change;
    if (!part) continue;
    if (part->logged().after != change.logged().after) chosen.partly.push_back(change.path);
    taken.emplace(change.path, std::move(*part));
  }
  if (!missing.empty()) {
    throw Failure(Fault::notFound,
                  "Not all of those hunks are among the changes that are left to merge. Ask for "
                  "draft/diff again.");
  }
  std::set<std::string> moved;
  for (const review::NetChange& change : changes) {
    if (!change.from.empty() && (taken.contains(change.path) || taken.contains(change.from)))
      moved.insert({change.path, change.from});
  }
  for (const review::NetChange& change : changes) {
    if (const auto part = taken.find(change.path); part != taken.end()) {
      chosen.changes.push_back(std::move(part->second));
    } else if (moved.contains(change.path)) {
      chosen.changes.push_back(change);
    }
  }
  return chosen;
}

Path changesFile(const Path& draftFolder, const std::string& id) {
  if (id.empty() || id.find_first_not_of("0123456789abcdef") != std::string::npos)
    throw Failure(Fault::invalidArguments, "That is not the id of a merge.");
  return draftFolder / "merges" / (id + ".json");
}

void saveChanges(const Path& file, const Changes& changes, Durability durability) {
  size_t bytes = 0;
  Json items = Json::array();
  for (const review::NetChange& change : changes) {
    bytes += workspace::bytesIn(change.before).value_or("").size() +
             workspace::bytesIn(change.after).value_or("").size();
    if (bytes > mostMergedBytes) {
      throw Failure(Fault::tooLarge,
                    fmt::format("One merge may carry {} MiB of old and new content. Merge a folder "
                                "at a time, by its path.",
                                mostMergedBytes >> 20));
    }
    items.push({{"path", change.path},
                {"from", change.from},
                {"notKept", change.notKept},
                {"before", encodeSide(change.before)},
                {"after", encodeSide(change.after)}});
  }
  Json stored = Json::object();
  stored.set("changes", std::move(items));
  writePrivateFile(file, withMergeFormat(std::move(stored)), durability);
}

Changes loadChanges(const Path& file) {
  const Json stored = readMergeRecord(file).value_or(Json());
  if (stored.isNull()) throwDamagedChanges(file);
  Changes changes;
  changes.reserve(stored["changes"].items().size());
  for (const Json& item : stored["changes"].items()) {
    changes.push_back({.path = item["path"].text(),
                       .before = decodeSide(item["before"], file),
                       .after = decodeSide(item["after"], file),
                       .notKept = JsonReader(item)["notKept"].optionalText(),
                       .from = item["from"].text()});
  }
  return changes;
}

std::string onOneLine(std::string_view text) {
  std::string line;
  line.reserve(text.size());
  for (const char byte : text) {
    if (byte == '\n' || byte == '\r') {
      line += byte == '\n' ? "\\n" : "\\r";
    } else {
      line += byte;
    }
  }
  return line;
}

std::string listBriefly(const std::vector<std::string>& items, std::string_view separator) {
  constexpr size_t most = 10;
  if (items.size() <= most) return onOneLine(join(items, separator));
  return fmt::format("{} and {} more", onOneLine(join(std::span(items).first(most), separator)),
                     items.size() - most);
}

}  // namespace lockstep::drafts
