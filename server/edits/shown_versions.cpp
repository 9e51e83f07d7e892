#include "server/edits/shown_versions.hpp"

#include <algorithm>

#include "server/edits/moves.hpp"
#include "server/edits/printed_files.hpp"
#include "server/events/messages.hpp"
#include "server/events/turn.hpp"

namespace lockstep::edits {
namespace {

ShownVersions::Digest digestMember(const Json& object) {
  return object["digest"].isString() ? std::optional(object["digest"].text()) : std::nullopt;
}

void addVersion(ShownVersions::File& file, ShownVersions::Version version) {
  constexpr size_t mostWaitingVersions = 64;
  if (!file.versions.empty() && file.versions.back().digest == version.digest) return;
  if (version.digest) file.digests.insert(*version.digest);
  file.versions.push_back(std::move(version));
  if (file.versions.size() > mostWaitingVersions) file.versions.pop_front();
}

/// The model knows what its own change made of a version that it knew.
void carryForward(ShownVersions::File& file, const ShownVersions::Digest& before,
                  const ShownVersions::Digest& after) {
  if (!before || (file.shown && file.digest == before)) {
    file.read = after && (file.read || !before);
    file.shown = true;
    file.digest = after;
  } else if (!file.ownChanges) {
    file.ownChanges = {before, after};
  } else if (file.ownChanges->to == before) {
    file.ownChanges->to = after;
  }
}

}  // namespace

std::vector<std::string> ShownVersions::eventTypes() {
  using namespace events;
  return typesOf<TurnStarted, UserMessage, ModelMessage, ToolRequested, ToolFinished,
                 FilesChanged>();
}

void ShownVersions::apply(const events::Event& event, const workspace::Roots& roots) {
  lastSeq_ = event.seq;
  if (event.is<events::TurnStarted>()) {
    commands_.clear();
    for (auto& [name, known] : files_) {
      known.ownChanges.reset();
      known.stalePatches = 0;
      known.wasStale = false;
    }
  } else if (const auto prompt = event.as<events::UserMessage>()) {
    for (const events::Attachment& item : prompt->context) {
      if (!item.error && !item.file.digest.empty()) {
        sight({Mention::Kind::read, event.seq, item.file.path, item.file.digest});
      }
    }
  } else if (const auto reply = event.as<events::ModelMessage>()) {
    std::erase_if(unsent_, [&](const auto& entry) {
      if (entry.second.seq > reply->seenSeq.value_or(event.seq)) return false;
      show(entry.second);
      return true;
    });
    replied_.clear();
    for (const events::RequestedCall& call : reply->toolCalls) replied_.insert(call.callId());
  } else if (const auto requested = event.as<events::ToolRequested>()) {
    if (replied_.contains(requested->callId)) {
      openCalls_[requested->callId] = {requested->name, pathsOf(*requested), event.time};
    } else {
      requestedCalls_.insert(requested->callId);
    }
  } else if (const auto changed = event.as<events::FilesChanged>()) {
    addChanges(*changed, event.seq);
  } else {
    addResult(event, roots);
  }
}

bool ShownVersions::ranCommandAt(const std::string& time) const {
  return std::ranges::any_of(
      commands_, [&](const auto& span) { return span.first <= time && time <= span.second; });
}

std::vector<std::string> ShownVersions::pathsOf(const events::ToolRequested& call) {
  if (call.name != "run_command") return {call.arguments["path"].text()};
  std::vector<std::string> paths = filesPrintedBy(call.arguments["command"].text());
  for (std::string& path : paths) path = Path(call.arguments["cwd"].text()) / path;
  return paths;
}

void ShownVersions::addResult(const events::Event& event, const workspace::Roots& roots) {
  using Kind = Mention::Kind;
  const auto finished = events::decode<events::ToolFinished>(event.data);
  const auto open = openCalls_.extract(finished.callId);
  if (!open) return;
  const OpenCall& call = open.mapped();
  const Json& result = finished.result;
  const auto sightPaths = [&](Kind kind, const Digest& digest) {
    for (const std::string& path : call.paths) {
      try {
        sight({kind, event.seq, roots.resolve(path).name, digest, call.time});
      } catch (const Failure&) {
        continue;  // No patch can name a file outside the workspace.
      }
    }
  };
  if (call.tool == "read_file") {
    // A file that is not text is refused with its digest.
    const Digest digest = digestMember(result["ok"].boolean() ? result : result["error"]);
    if (digest) sightPaths(Kind::read, digest);
  } else if (call.tool == "run_command" && result["ok"].boolean()) {
    commands_.emplace_back(call.time, event.time);
    if (result["exitCode"] == 0 && !result["output"].text().empty() &&
        (result["view"] == "buffers" || result["unsaved"].items().empty())) {
      sightPaths(Kind::search, std::nullopt);
    }
  } else if (call.tool == "search") {
    for (const Json& match : result["matches"].items()) {
      sight({Kind::search, event.seq, match["path"].text(), std::nullopt, call.time});
    }
  } else if (call.tool == "apply_patch") {
    for (const Json& entry : result["files"].items()) {
      sight({Kind::patched, event.seq, entry["path"].text(), digestMember(entry)});
    }
    if (result["error"]["code"].text() != faultName(Fault::stale)) return;
    for (const Json& entry : result["error"]["files"].items()) {
      const Digest digest = digestMember(entry);
      sight({entry.contains("diff") || !digest ? Kind::stale : Kind::staleUnexplained, event.seq,
             entry["path"].text(), digest});
    }
  }
}

void ShownVersions::sight(const Mention& sighting) {
  if (sighting.kind != Mention::Kind::search) {
    addVersion(files_[sighting.name], {sighting.digest, Author::user, sighting.seq});
  }
  unsent_.emplace(sighting.name, sighting);
}

void ShownVersions::show(const Mention& sighting) {
  using Kind = Mention::Kind;
  File& known = files_[sighting.name];
  if (sighting.kind == Kind::search) {
    known.searchedAt = sighting.time;
    return;
  }
  if (sighting.kind == Kind::patched) known.stalePatches = 0;
  if (sighting.kind == Kind::stale || sighting.kind == Kind::staleUnexplained) ++known.stalePatches;
  known.wasStale = known.wasStale || known.stalePatches > 0;
  if (sighting.kind == Kind::staleUnexplained) return;
  known.shown = true;
  known.digest = sighting.digest;
  known.read = sighting.digest && (known.read || sighting.kind == Kind::read);
}

void ShownVersions::addChanges(const events::FilesChanged& changed, int64_t seq) {
  Author author = changed.origin == events::Origin::command ? Author::command : Author::agent;
  if (changed.origin == events::Origin::uncertain) {
    author = Author::user;
  } else if (changed.origin == events::Origin::undo || requestedCalls_.contains(changed.callId)) {
    author = Author::request;
  }
  std::map<std::string, Digest> before;
  for (const events::LoggedChange& change : changed.files)
    before[change.path] = change.before.digest;

  // What is known of a file goes with it. All are copied first, since two may trade names.
  std::map<std::string, std::pair<File, Digest>> moved;
  for (const auto& [from, to] : movesIn(changed)) {
    moved[to] = {files_[from], before[from]};
    std::optional<std::string>& origin = moved[to].first.movedFrom;
    origin = origin.value_or(from);
  }
  for (auto& [name, source] : moved) {
    files_[name] = std::move(source.first);
    before[name] = std::move(source.second);
  }

  for (const events::LoggedChange& change : changed.files) {
    const auto isUnknown = [](const auto& side) { return side.exists && !side.digest; };
    if (isUnknown(change.before) || isUnknown(change.after)) continue;
    File& known = files_[change.path];
    const Digest& old = before[change.path];
    addVersion(known, {old, Author::user, seq});
    addVersion(known, {change.after.digest, author, seq});
    // The model is told of an undo, and may then create again what that has removed.
    const bool removedByUndo = changed.origin == events::Origin::undo && !change.after.exists;
    if (author != Author::agent && author != Author::command && !removedByUndo) continue;
    carryForward(known, old, change.after.digest);
    // Such as a read, earlier in the step whose command made this change.
    for (auto [at, end] = unsent_.equal_range(change.path); at != end; ++at) {
      if (at->second.digest == old) at->second.digest = change.after.digest;
    }
  }
}

}  // namespace lockstep::edits
