#include "server/tools/patch_plan.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/digest.hpp"
#include "base/text.hpp"
#include "server/edits/encodings.hpp"
#include "server/edits/excerpt.hpp"
#include "server/edits/write_plan.hpp"
#include "server/secrets/redactor.hpp"
#include "workspace/patch/convention.hpp"
#include "workspace/text/decoding.hpp"
#include "workspace/text/merge.hpp"

namespace lockstep::tools {
namespace {

using workspace::bytesIn;
using workspace::Content;
using workspace::FilePatch;

/// Beyond this a new read costs the model less than the diff would.
constexpr size_t longestStaleDiff = size_t{48} << 10;
constexpr std::string_view overlapCause = "Someone else has changed the same lines.";

/// A file that the patch has no digest for may only be created.
void checkClaim(const PatchRequest& request, size_t index, const PlannedFile& file) {
  edits::requireNoConflict(file.state);
  const PatchRequest::File& named = request.named[index];
  const std::string& name = named.path.name;
  if (named.digest || !file.state.content) return;
  if (named.overwritten) {
    const char* digest = named.isNew ? " and give its digest" : " and give its digest in `digests`";
    const char* first = named.isNew ? " first, and leave `digest` out" : " first";
    throw Failure(Fault::exists,
                  fmt::format("{} already exists{}. To overwrite it, read it{}.", name,
                              file.state.disk.content ? "" : " as an unsaved buffer",
                              request.fromModel ? first : digest));
  }
  if (named.isNew) {
    throw Failure(
        Fault::exists,
        fmt::format("A null digest means a new file, but the patch changes {}, which "
                    "exists. {}",
                    name, request.fromModel ? "Leave the digest out." : "Give its digest."));
  }
  throw Failure(Fault::invalidArguments,
                fmt::format("`digests` has no entry for {}. Read it and give its digest.", name));
}

/// Operations run in order, so one could replace, unnoticed, what another writes or is yet to use.
void checkOverwrites(const PatchRequest& request, const std::vector<PlannedFile>& files) {
  enum class Holds { nothing, original, result };
  std::vector<Holds> holds;
  holds.reserve(files.size());
  for (const PlannedFile& file : files) {
    holds.push_back(file.state.content ? Holds::original : Holds::nothing);
  }
  const std::vector<PatchRequest::Operation>& operations = request.operations;
  for (auto operation = operations.begin(); operation != operations.end(); ++operation) {
    const auto& change = operation->patch.change;
    if (std::holds_alternative<FilePatch::Whole>(change) &&
        holds[operation->file] == Holds::result) {
      throw Failure(Fault::invalidArguments,
                    fmt::format("The patch changes {} and then replaces all of it. Put all of a "
                                "file's changes in one entry.",
                                request.named[operation->file].path.name));
    }
    const bool leaves = operation->destination || std::holds_alternative<FilePatch::Delete>(change);
    holds[operation->file] = leaves ? Holds::nothing : Holds::result;
    if (!operation->destination) continue;

    const size_t destination = *operation->destination;
    const std::string& name = request.named[destination].path.name;
    if (holds[destination] == Holds::result) {
      throw Failure(Fault::exists, fmt::format("The patch puts two files at {}.", name));
    }
    const auto usesIt = [&](const auto& later) { return later.file == destination; };
    if (holds[destination] == Holds::original && std::any_of(operation, operations.end(), usesIt)) {
      throw Failure(Fault::exists,
                    fmt::format("The patch moves a file over {0} before it has dealt with {0}. "
                                "Entries run in order: move or delete {0} first.",
                                name));
    }
    holds[destination] = Holds::result;
  }
}

bool quotesRedaction(const FilePatch& patch) {
  bool quotes = false;
  const auto look = [&](const std::string& text) {
    quotes = quotes || text.find(secrets::redactionMark) != std::string::npos;
  };
  if (const auto* edits = std::get_if<std::vector<workspace::Replacement>>(&patch.change)) {
    for (const workspace::Replacement& edit : *edits) look(edit.oldText);
  } else if (const auto* chunks = std::get_if<std::vector<workspace::Chunk>>(&patch.change)) {
    for (const workspace::Chunk& chunk : *chunks) {
      for (const workspace::Chunk::Line& line : chunk.lines) look(line.text);
    }
  }
  return quotes;
}

std::string editedText(const FilePatch& patch, std::string_view bytes, const std::string& name) {
  workspace::requireText(bytes, name);
  try {
    if (const auto* whole = std::get_if<FilePatch::Whole>(&patch.change)) {
      return workspace::applyWhole(bytes, whole->text);
    }
    if (const auto* chunks = std::get_if<std::vector<workspace::Chunk>>(&patch.change)) {
      return workspace::applyChunks(bytes, *chunks, name);
    }
    return workspace::applyReplacements(
        std::string(bytes), std::get<std::vector<workspace::Replacement>>(patch.change), name);
  } catch (const workspace::MatchFailure& failure) {
    Json places = Json::array();
    for (const workspace::Excerpt& place : failure.places()) {
      places.push({{"line", place.line}, {"text", place.text}});
    }
    const char* member = failure.fault() == Fault::ambiguous ? "candidates" : "nearest";
    std::string message = failure.what();
    if (quotesRedaction(patch) && bytes.find(secrets::redactionMark) == std::string_view::npos) {
      message += fmt::format(
          "{} stands for a hidden value, and is not in the file. Quote only the "
          "text before or after it.",
          secrets::redactionMark);
    }
    throw call::DetailedFailure(failure.fault(), message,
                                {{"path", name}, {member, std::move(places)}});
  }
}

std::string editedBytes(const FilePatch& patch, std::string_view bytes, PlannedFile& file) {
  const workspace::RootedPath& path = file.state.path;
  const workspace::Decoded decoded = edits::decodeVersion(file.state, bytes);
  file.charset = decoded.charset();
  std::string edited = decoded.encode(editedText(patch, decoded.text(), path.name), path.name);
  if (file.charset.empty()) edits::requireEncodable(file.state, bytes, edited);
  return edited;
}

workspace::FileDiff diffOf(const PlannedFile& file) {
  return file.diff(file.state.content, file.after);
}

}  // namespace

workspace::FileDiff PlannedFile::diff(const std::optional<Content>& from,
                                      const std::optional<Content>& to) const {
  const workspace::Decoded left(bytesIn(from).value_or(""), charset);
  const workspace::Decoded right(bytesIn(to).value_or(""), charset);
  if (!left.isLike(right)) return workspace::diffFile(state.path.name, bytesIn(from), bytesIn(to));
  return workspace::diffFile(state.path.name, from ? std::optional(left.text()) : std::nullopt,
                             to ? std::optional(right.text()) : std::nullopt);
}

PatchPlan::PatchPlan(const PatchRequest& request, std::vector<PlannedFile> files, bool merge)
    : files_(std::move(files)), fromModel_(request.fromModel) {
  for (size_t index = 0; index < files_.size(); ++index) checkClaim(request, index, files_[index]);
  checkOverwrites(request, files_);
  std::vector<std::optional<std::string>> bytes;
  for (const PlannedFile& file : files_) {
    if (file.stale && (!merge || !file.seen)) throwStale("");
    bytes.emplace_back(bytesIn(file.seen));
  }
  for (const PatchRequest::Operation& operation : request.operations) apply(operation, bytes);

  for (size_t index = 0; index < files_.size(); ++index) {
    PlannedFile& file = files_[index];
    if (std::optional<std::string>& result = bytes[index]) {
      if (result->size() > workspace::maxFileBytes) {
        throw Failure(Fault::tooLarge,
                      fmt::format("The patch would make {} larger than {} MiB.",
                                  file.state.path.name, workspace::maxFileBytes >> 20));
      }
      file.after.emplace(std::move(*result));
      const std::optional<Content>& like = files_[file.movedFrom.value_or(index)].state.content;
      if (like && file.movedFrom) file.after->mode = like->mode;
    } else {
      edits::requireRemovable(file.state);
    }
    if (file.stale && !mergeInto(file, file.seen)) throwStale(overlapCause);
  }
  describe();
}

void PatchPlan::apply(const PatchRequest::Operation& operation,
                      std::vector<std::optional<std::string>>& bytes) {
  const FilePatch& patch = operation.patch;
  const workspace::RootedPath& path = files_[operation.file].state.path;
  std::optional<std::string>& content = bytes[operation.file];
  const auto* whole = std::get_if<FilePatch::Whole>(&patch.change);
  if (!content && whole != nullptr) {
    const workspace::Decoded empty = edits::decodeVersion(files_[operation.file].state, "");
    files_[operation.file].charset = empty.charset();
    content = empty.encode(workspace::withProjectEndings(path, whole->text), path.name);
  } else if (!content) {
    throw Failure(
        Fault::notFound,
        fmt::format("{} does not exist. Check the path with list_files; to create the "
                    "file, give {}.",
                    path.name, fromModel_ ? "all of its text" : "`content` and `digest: null`"));
  } else if (std::holds_alternative<FilePatch::Delete>(patch.change)) {
    content.reset();
  } else if (!std::holds_alternative<FilePatch::Keep>(patch.change)) {
    content = editedBytes(patch, *content, files_[operation.file]);
  }
  if (!operation.destination) return;
  edits::requireRemovable(files_[operation.file].state);
  bytes[*operation.destination] = std::exchange(content, std::nullopt);
  tie(operation.file, *operation.destination);
}

void PatchPlan::tie(size_t source, size_t destination) {
  files_[destination].movedFrom =
      std::exchange(files_[source].movedFrom, std::nullopt).value_or(source);
  const size_t move = files_[source].move.value_or(source);
  const std::optional<size_t> joined = files_[destination].move;
  for (PlannedFile& file : files_) {
    if (joined && file.move == joined) file.move = move;
  }
  files_[source].move = files_[destination].move = move;
}

bool PatchPlan::mergeInto(PlannedFile& file, const std::optional<Content>& base) {
  const std::optional<Content>& current = file.state.content;
  if (!base || !file.after || !current || current->symlink || file.move) return false;
  std::optional<std::string> merged =
      workspace::mergeThreeWay(base->bytes(), file.after->bytes(), current->bytes());
  if (!merged) return false;
  // A file that is not UTF-8 is read from the disk while it is saved, and from its buffer while it
  // is not. A patch that was encoded for the one does not fit the other.
  if (file.state.dirty && !workspace::isUtf8Text(workspace::Decoded(*merged).text())) return false;
  if (workspace::isUtf8Text(file.after->bytes()) &&
      workspace::mixesEncodings(current->bytes(), *merged)) {
    return false;
  }
  file.after.emplace(std::move(*merged));
  merged_ = true;
  return true;
}

bool PatchPlan::rebase(std::vector<workspace::FileState> states, bool merge,
                       std::string_view cause) {
  bool changed = false;
  bool fits = true;
  for (size_t index = 0; index < files_.size(); ++index) {
    PlannedFile& file = files_[index];
    const bool changing = file.changes();
    const workspace::FileState old = std::exchange(file.state, std::move(states[index]));
    if (old.digest() == file.state.digest()) continue;
    file.stale = file.state.digest() != workspace::digestIn(file.seen);
    if (!changing) file.after = file.state.content;
    changed = true;
    fits = fits && (!changing || (merge && mergeInto(file, old.content)));
  }
  if (!fits) throwStale(merge ? overlapCause : cause);
  if (changed) describe();
  return changed;
}

void PatchPlan::throwStale(std::string_view cause) const {
  const bool anyStale =
      std::any_of(files_.begin(), files_.end(), [](auto& file) { return file.stale; });
  Json entries = Json::array();
  std::vector<std::string> names;
  bool allExplained = true;
  for (const PlannedFile& file : files_) {
    if (anyStale && !file.stale) continue;
    const workspace::FileState& state = file.state;
    names.push_back(state.path.name);
    Json entry{{"path", state.path.name}, {"digest", state.digest()}};
    if (state.document) entry.set("version", state.document->version);
    const std::string diff = file.seen ? file.diff(file.seen, state.content).text : "";
    const bool explained = !diff.empty() && diff.size() <= longestStaleDiff;
    if (explained) entry.set("diff", toValidUtf8(diff));
    allExplained = allExplained && explained;
    entries.push(std::move(entry));
  }
  // The words below say that a file has changed, which is all that most causes do.
  const bool overlaps = cause == overlapCause;
  const bool repeats = anyStale && fromModel_ && cause != declinedMergeCause;
  std::string message = cause.empty() || repeats ? "" : fmt::format("{} ", cause);
  if (!anyStale) {
    message += "Nothing was written, and the files are as you saw them. Send the patch again.";
  } else if (fromModel_) {
    message +=
        fmt::format("Someone else has changed {}{}, so nothing was written. {} Keep their changes.",
                    overlaps ? "the same lines of " : "", join(names, ", "),
                    allExplained ? "The diff shows how: send the patch again, adjusted to it."
                                 : "Where there is no diff, read the file before you retry.");
  } else {
    message += fmt::format(
        "{} changed after you read it, so nothing was written. {} Keep the other person's changes.",
        join(names, ", "),
        allExplained ? "`files` has what changed and the current digest: send the patch again with "
                       "that digest, adjusted to the change."
                     : "Where `files` has no `diff`, read the file again before you retry.");
  }
  throw call::DetailedFailure(Fault::stale, message, {{"files", std::move(entries)}});
}

std::vector<edits::FileChange> PatchPlan::changes() const {
  std::vector<edits::FileChange> changes;
  for (const PlannedFile& file : files_) {
    if (!file.changes()) continue;
    changes.push_back({file.state.path, file.state.digest(), file.after});
    if (file.movedFrom) changes.back().movedFrom = files_[*file.movedFrom].state.path;
  }
  return changes;
}

void PatchPlan::describe() {
  diff_.clear();
  hunks_.clear();
  std::vector<bool> movesDone(files_.size());
  for (size_t index = 0; index < files_.size(); ++index) {
    const PlannedFile& file = files_[index];
    if (!file.changes()) continue;
    if (file.move) {
      if (!movesDone[*file.move]) describeMove(*file.move);
      movesDone[*file.move] = true;
      continue;
    }
    workspace::FileDiff diff = diffOf(file);
    diff_ += diff.text;
    for (workspace::Hunk& hunk : diff.hunks) hunks_.push_back({index, std::move(hunk)});
  }
}

void PatchPlan::describeMove(size_t move) {
  std::vector<size_t> tied;
  for (size_t index = 0; index < files_.size(); ++index) {
    if (files_[index].move == move && files_[index].changes()) tied.push_back(index);
  }
  const PlannedFile& source = files_[tied.front()];
  const PlannedFile& destination = files_[tied.back()];
  const std::string& from = source.state.path.name;
  const std::string& to = destination.state.path.name;
  std::string text;
  if (tied.size() == 2 && !source.after && !destination.state.content) {
    text = workspace::diffMove(from, to, bytesIn(source.state.content).value_or(""),
                               bytesIn(destination.after).value_or(""));
  } else {
    for (const size_t index : tied) text += diffOf(files_[index]).text;
  }
  diff_ += text;
  hunks_.push_back({tied.front(), {.id = digestOf(text).substr(0, 12), .diff = text}});
}

std::vector<OfferedHunk> PatchPlan::keepOnly(const std::vector<std::string>& ids) {
  std::vector<OfferedHunk> declined;
  std::vector<std::vector<workspace::Hunk>> accepted(files_.size());
  for (const OfferedHunk& offered : hunks_) {
    if (std::find(ids.begin(), ids.end(), offered.hunk.id) == ids.end()) {
      declined.push_back(offered);
    } else {
      accepted[offered.file].push_back(offered.hunk);
    }
  }
  for (size_t index = 0; index < declined.size(); ++index) {
    const size_t number = declined[index].file;
    if (index > 0 && declined[index - 1].file == number) continue;
    PlannedFile& file = files_[number];
    if (file.state.content && file.after && !accepted[number].empty()) {
      file.after = Content(workspace::applyHunks(file.state.content->bytes(), file.after->bytes(),
                                                 accepted[number]));
      continue;
    }
    for (PlannedFile& other : files_) {
      if (&other == &file || (file.move && other.move == file.move))
        other.after = other.state.content;
    }
  }
  if (!declined.empty()) describe();
  return declined;
}

}  // namespace lockstep::tools
