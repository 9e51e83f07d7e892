#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/async/loop.hpp"
#include "base/text.hpp"
#include "server/edits/excerpt.hpp"
#include "server/tools/diagnostics.hpp"
#include "server/tools/patch_plan.hpp"
#include "server/view/view.hpp"
#include "workspace/paths/protected.hpp"
#include "workspace/text/decoding.hpp"

namespace lockstep::tools {
namespace {

using workspace::FileState;

/// After this many stale patches in a row to a file, the next is offered as a merge.
constexpr int staleRunBeforeOffer = 2;
/// Each try needs only a pause in the typing as long as one round trip to the editor.
constexpr int mostMergeAttempts = 100;

constexpr const char* applyPatchDescription =
    R"(Create, edit, move or delete files. Everything in one call is applied together, or nothing is.

Give `files`, with one entry for each file: its `path`, its `digest`, and one of `edits`, `content` or `delete`. Add `moveTo` to move it.
- `digest` names the version that you are changing. Copy it from your latest read_file or apply_patch result for that file; its first 12 digits are enough. Use null for a new file. Never make one up.
- Prefer `edits` for an existing file. They apply in order. Each `old` must be copied exactly, indentation included, and must occur once: quote just enough lines to be unique.
- The result has each file's new digest, so you can patch it again without reading it.

The user may be typing in the same file. Then the call fails with `stale` and changes nothing. The error has the current digest and a diff of their changes: keep those changes, and send the patch again with that digest.

Instead of `files` you may give `patch`, in the `*** Begin Patch` format, with `digests` for every existing file that it touches.)";

constexpr std::string_view applyPatchSchema = R"({
  "type": "object",
  "properties": {
    "files": {
      "type": "array",
      "items": {
        "type": "object",
        "properties": {
          "path": {"type": "string", "description": "Relative to the workspace root, or absolute."},
          "digest": {"type": ["string", "null"], "description": "From read_file or the last patch. Null for a new file."},
          "edits": {
            "type": "array",
            "items": {
              "type": "object",
              "properties": {
                "old": {"type": "string", "description": "The exact text to replace."},
                "new": {"type": "string"},
                "all": {"type": "boolean", "description": "Replace every occurrence."}
              },
              "required": ["old", "new"]
            }
          },
          "content": {"type": "string", "description": "The whole text, for a new file or a full rewrite."},
          "delete": {"type": "boolean"},
          "moveTo": {"type": "string", "description": "The file's new path."}
        },
        "required": ["path", "digest"]
      }
    },
    "patch": {"type": "string", "description": "From *** Begin Patch to *** End Patch, with *** Add File:, *** Update File: and *** Delete File: sections."},
    "digests": {
      "type": "object",
      "additionalProperties": {"type": ["string", "null"]},
      "description": "Path to digest, for each file that `patch` updates or deletes, or that a move overwrites."
    }
  }
})";

/// How many of a model's patches in a row were stale, for each session and file.
class StaleRuns {
 public:
  bool exhausted(const call::Call& call, const PatchRequest& request) const {
    return call.fromModel &&
           std::any_of(request.named.begin(), request.named.end(), [&](const auto& file) {
             const auto run = runs_.find({call.session.id(), file.path.name});
             return run != runs_.end() && run->second >= staleRunBeforeOffer;
           });
  }

  void count(const call::Call& call, const call::DetailedFailure& failure) {
    if (!call.fromModel || failure.fault() != Fault::stale) return;
    for (const Json& file : failure.details()["files"].items()) {
      ++runs_[{call.session.id(), file["path"].text()}];
    }
  }

  void reset(const call::Call& call, const PatchRequest& request) {
    for (const PatchRequest::File& file : request.named) {
      runs_.erase({call.session.id(), file.path.name});
    }
  }

 private:
  std::map<std::pair<std::string, std::string>, int> runs_;
};

std::string titleOf(const PatchPlan& plan) {
  std::vector<std::string> steps;
  for (const PlannedFile& file : plan.files()) {
    const std::string& name = file.state.path.name;
    if (!file.changes() || (file.move && !file.after)) continue;
    if (file.movedFrom) {
      steps.push_back(
          fmt::format("move {} to {}", plan.files()[*file.movedFrom].state.path.name, name));
    } else if (!file.after) {
      steps.push_back("delete " + name);
    } else {
      steps.push_back((file.state.content ? "edit " : "create ") + name);
    }
  }
  if (steps.empty()) return "Change nothing";
  if (steps.size() > 3) return fmt::format("Change {} files", steps.size());
  std::string title = join(steps, ", ");
  title.front() = static_cast<char>(title.front() - 'a' + 'A');
  return title;
}

std::vector<events::OfferedHunk> describeHunks(const PatchPlan& plan,
                                               const std::vector<OfferedHunk>& hunks) {
  std::vector<events::OfferedHunk> items;
  for (const auto& [file, hunk] : hunks) {
    const workspace::Range range{{hunk.before.start, 0}, {hunk.before.end(), 0}};
    items.push_back({hunk.id, plan.files()[file].state.path.name, range, toValidUtf8(hunk.diff)});
  }
  return items;
}

events::Preview previewOf(const PatchPlan& plan) {
  return {toValidUtf8(plan.diff()), describeHunks(plan, plan.hunks())};
}

bool writesThroughHardLink(const PlannedFile& file) {
  return file.changes() && file.after && file.state.disk.links > 1;
}

std::vector<std::string> cautionsFor(const PatchPlan& plan, const workspace::Roots& roots) {
  const workspace::ProtectedPaths guarded = workspace::ProtectedPaths::find(roots);
  std::vector<std::string> cautions;
  for (const PlannedFile& file : plan.files()) {
    const workspace::RootedPath& path = file.state.path;
    if (file.changes() && guarded.covers(path.absolute())) {
      cautions.push_back(fmt::format(
          "{} is protected: it can make git or your editor run code outside the sandbox.",
          path.name));
    }
    if (writesThroughHardLink(file)) {
      cautions.push_back(fmt::format(
          "{} has {} hard links, and the change will show under every name, even outside the "
          "workspace.",
          path.name, file.state.disk.links));
    }
  }
  return cautions;
}

/// An editor encodes a buffer as it saves, but the file's encoding is not known here.
std::optional<std::string> encodingWarning(const PlannedFile& file) {
  if (file.state.source != workspace::Source::disk || !file.state.content || !file.after ||
      !workspace::mixesEncodings(file.state.content->bytes(), file.after->bytes())) {
    return std::nullopt;
  }
  return fmt::format(
      "{} is not in UTF-8, but the characters beyond ASCII that were just added to it are. Replace "
      "them with ASCII, or undo this and make the change with the file open in the editor.",
      file.state.path.name);
}

class Patch final : public call::Action {
 public:
  Patch(StaleRuns& staleRuns, const call::Call& call, PatchRequest request)
      : files_(call.view.files),
        staleRuns_(staleRuns),
        call_(call),
        request_(std::move(request)),
        merge_(files_.settings.mergeStaleEdits) {}

  Task<> prepare() {
    std::vector<PlannedFile> named = co_await lookUp();
    const bool offer = !merge_ && staleRuns_.exhausted(call_, request_);
    const workspace::Roots roots = files_.roots();
    co_await async::offload([&] {
      plan_ = std::make_unique<PatchPlan>(request_, std::move(named), merge_ || offer);
      std::vector<std::string> cautions = cautionsFor(*plan_, roots);
      if (offer && plan_->merged()) cautions.emplace_back(mergeOffer);
      if (!cautions.empty()) intent.caution = join(cautions, " ");
      intent.preview = previewOf(*plan_);
    });
    merge_ = merge_ || plan_->merged();
    intent.effect = policy::Effect::edit;
    intent.title = titleOf(*plan_);
    for (const PatchRequest::File& file : request_.named) intent.paths.push_back(file.path.name);
  }

  Task<call::Result> execute(const call::Consent& consent) override {
    try {
      co_await choose(consent);
      ErrorWatch errors(files_);
      const std::vector<edits::FileChange> changes = plan_->changes();
      if (call_.fromModel) co_await errors.before(changes, call_.stop);
      const std::vector<edits::WrittenFile> written = co_await write();
      staleRuns_.reset(call_, request_);
      for (const edits::WrittenFile& file : written) {
        if (file.current) files_.versions.add(file.path, *file.current);
      }
      Json result = co_await async::offload([&] { return report(written); });
      for (const Json& file : result["files"].items()) {
        const std::string& warning = file["warning"].text();
        if (!warning.empty()) call_.session.notice(call::Level::warning, warning);
      }
      Json::Array introduced = co_await errors.newErrors(call_.stop);
      if (!introduced.empty()) result.set("diagnostics", std::move(introduced));
      co_return result;
    } catch (const call::DetailedFailure& failure) {
      staleRuns_.count(call_, failure);
      throw;
    }
  }

 private:
  static constexpr std::string_view mergeOffer =
      "The file keeps changing while the agent works on it. This patch touches none of the changed "
      "lines, and can be merged with them.";

  Task<std::vector<FileState>> currentStates() {
    std::vector<workspace::RootedPath> paths;
    paths.reserve(request_.named.size());
    for (const PatchRequest::File& file : request_.named) paths.push_back(file.path);
    std::vector<FileState> states = co_await files_.reader.states(std::move(paths), call_.stop);
    for (size_t index = 0; index < states.size(); ++index) {
      const FileState& state = states[index];
      if (state.content && !request_.named[index].target) {
        files_.versions.add(state.path, edits::requireContent(state));
      }
    }
    co_return states;
  }

  /// Pairs each file's state with the version that its digest stands for.
  Task<std::vector<PlannedFile>> lookUp() {
    std::vector<FileState> states = co_await currentStates();
    std::vector<PlannedFile> found;
    for (const PatchRequest::File& named : request_.named) {
      PlannedFile file{.state = std::move(states[found.size()])};
      std::optional<std::string> shown = file.state.digest();
      if (named.target && named.digest && !shown.value_or("").starts_with(*named.digest)) {
        const FileState target = co_await files_.reader.state(*named.target, call_.stop);
        shown = target.digest();
      }
      if (!named.digest || shown.value_or("").starts_with(*named.digest)) {
        file.seen = file.state.content;
      } else {
        file.seen = files_.versions.find(named.path, *named.digest);
        file.stale = file.state.content || file.seen;
        if (!file.stale) edits::requireContent(file.state);
      }
      found.push_back(std::move(file));
    }
    co_return found;
  }

  Task<> choose(const call::Consent& consent) {
    if (!consent.hunks) co_return;
    const std::vector<OfferedHunk> declined =
        co_await async::offload([&] { return plan_->keepOnly(*consent.hunks); });
    if (declined.empty()) co_return;
    const Json described = events::encode(describeHunks(*plan_, declined));
    for (const Json& hunk : described.items()) declined_.edit("declined").push(hunk);
    if (!consent.reason.empty()) declined_.set("reason", consent.reason);
    if (!plan_->changes().empty()) co_return;
    throw call::DetailedFailure(Fault::denied,
                                "The user declined every hunk, so nothing was written.", declined_);
  }

  /// Checks the digests again, as the write path always does, and merges where that is allowed.
  Task<std::vector<edits::WrittenFile>> write() {
    const auto since = std::chrono::steady_clock::now();
    for (int attempt = 1;; ++attempt) {
      edits::WriteRequest request{.since = since};
      request.changes = plan_->changes();
      request.event = {.callId = call_.id, .origin = events::Origin::patch};
      request.label = "Lockstep: " + intent.title;
      for (edits::FileChange& change : request.changes)
        change.mayHaveHardLinks = linksAgreed(change);
      std::string cause;
      try {
        co_return co_await files_.writer.write(call_.session, std::move(request), call_.stop);
      } catch (const Failure& failure) {
        if (failure.fault() != Fault::stale) throw;
        cause = failure.what();
      }
      const bool offer = !merge_ && staleRuns_.exhausted(call_, request_);
      std::vector<FileState> states = co_await currentStates();
      co_await async::offload([&] {
        const bool changed = plan_->rebase(std::move(states), merge_ || offer, cause);
        if (!changed || attempt == mostMergeAttempts) plan_->throwStale(cause);
      });
      if (offer) co_await offerMerge();
    }
  }

  bool linksAgreed(const edits::FileChange& change) const {
    return intent.caution &&
           std::any_of(plan_->files().begin(), plan_->files().end(), [&](const PlannedFile& file) {
             return file.state.path.name == change.path.name && writesThroughHardLink(file);
           });
  }

  /// The question that `prepare` would have raised, had the file changed a moment sooner.
  Task<> offerMerge() {
    call::Question question;
    question.callId = call_.id;
    question.title = intent.title;
    question.preview = previewOf(*plan_);
    question.reason = mergeOffer;
    const call::Consent consent = co_await call_.session.ask(std::move(question), call_.stop);
    if (!consent.allowed()) plan_->throwStale("The user chose not to merge.");
    merge_ = true;
    co_await choose(consent);
  }

  Json report(const std::vector<edits::WrittenFile>& written) const {
    Json result{{"files", Json::array()}, {"diff", toValidUtf8(plan_->diff())}};
    auto next = written.begin();
    for (const PlannedFile& file : plan_->files()) {
      const std::string& name = file.state.path.name;
      Json entry{{"path", name}, {"digest", workspace::digestIn(file.after)}};
      std::string unseen;
      if (file.changes()) {
        entry.set("digest", workspace::digestIn(next->current))
            .setIfPresent("version", next->version);
        if (next->unsaved) entry.set("dirty", true);
        unseen = workspace::diffFile(name, workspace::bytesIn(file.after),
                                     workspace::bytesIn(next->current))
                     .text;
        ++next;
      } else if (file.state.document) {
        entry.set("version", file.state.document->version);
      }
      // The new digest vouches for these changes too, so the model must see them.
      if (file.stale) {
        entry.set("mergedWith",
                  toValidUtf8(workspace::diffFile(name, workspace::bytesIn(file.seen),
                                                  workspace::bytesIn(file.state.content))
                                  .text));
      }
      if (!unseen.empty()) entry.set("extraDiff", toValidUtf8(unseen));
      entry.setIfPresent("warning", encodingWarning(file));
      result.edit("files").push(std::move(entry));
    }
    if (plan_->merged()) result.set("merged", true);
    for (const auto& [key, value] : declined_.members()) result.set(key, value);
    return result;
  }

  edits::Files& files_;
  StaleRuns& staleRuns_;
  const call::Call& call_;
  PatchRequest request_;
  bool merge_;
  std::unique_ptr<PatchPlan> plan_;
  /// `declined` and `reason`, for the result.
  Json declined_;
};

class ApplyPatch final : public call::Tool {
 public:
  const call::ToolSpec& spec() const override { return spec_; }

  events::CallWording describe(const Json& arguments) const override {
    std::vector<std::string> paths = pathsInPatch(arguments);
    return {events::CallKind::edit, "Edit " + join(paths, ", "), std::move(paths)};
  }

  Task<std::unique_ptr<call::Action>> prepare(const call::Call& call) override {
    co_await call.view.files.writer.recover(&call.session);
    const edits::Locator locator = call.view.files.locator;
    PatchRequest request = co_await async::offloadIf(
        events::isLarge(call.arguments), [&] { return PatchRequest(call.arguments, locator); });
    auto patch = std::make_unique<Patch>(staleRuns_, call, std::move(request));
    try {
      co_await patch->prepare();
    } catch (const call::DetailedFailure& failure) {
      staleRuns_.count(call, failure);
      throw;
    }
    co_return patch;
  }

 private:
  call::ToolSpec spec_{"apply_patch", applyPatchDescription, Json::parse(applyPatchSchema)};
  StaleRuns staleRuns_;
};

}  // namespace

std::shared_ptr<call::Tool> applyPatchTool() { return std::make_shared<ApplyPatch>(); }

}  // namespace lockstep::tools
