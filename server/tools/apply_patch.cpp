#include "server/tools/apply_patch.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/async/loop.hpp"
#include "base/text.hpp"
#include "server/edits/excerpt.hpp"
#include "server/tools/diagnostics.hpp"
#include "server/tools/near_names.hpp"
#include "server/tools/patch_cautions.hpp"
#include "server/tools/patch_plan.hpp"
#include "server/tools/patch_specs.hpp"
#include "server/tools/presenting.hpp"
#include "server/view/view.hpp"

namespace lockstep::tools {
namespace {

using workspace::FileState;

/// With `reject`, after this many stale patches in a row to a file the next is offered as a merge.
constexpr int staleRunBeforeOffer = 2;
/// Each try needs only a pause in the typing as long as one round trip to the editor.
constexpr int mostMergeAttempts = 100;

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

/// The hunks as the user saw them, without their line numbers.
std::vector<std::string> hunkBodies(const PatchPlan& plan) {
  std::vector<std::string> bodies;
  for (const auto& [file, hunk] : plan.hunks())
    bodies.push_back(hunk.diff.substr(hunk.diff.find('\n') + 1));
  return bodies;
}

class Patch final : public call::Action {
 public:
  Patch(const call::Call& call, PatchRequest request)
      : files_(call.view.files),
        versions_(files_.versionsOf(call.session)),
        call_(call),
        request_(std::move(request)) {}

  Task<> prepare() {
    const workspace::Roots roots = files_.roots();
    if (call_.fromModel) co_await versions_.catchUp(call_.session, roots);
    chooseMerging();
    std::vector<PlannedFile> named = co_await lookUp();
    const secrets::Redactor redactor = call_.view.services.redactor;
    std::vector<std::string> cautions;
    co_await async::offload([&] {
      plan_ = std::make_unique<PatchPlan>(request_, std::move(named), merging_ != Merging::never);
      requireSecretsKept(*plan_, redactor);
      requireLongLinesKept(*plan_);
      cautions = cautionsFor(*plan_, roots);
      intent.preview = previewOf(*plan_);
    });
    if (call_.fromModel) {
      const std::vector<std::string> objections = co_await objectionsTo(*plan_, versions_);
      cautions.insert(cautions.end(), objections.begin(), objections.end());
    }
    if (merging_ == Merging::offered && plan_->merged()) cautions.emplace_back(mergeOffer);
    if (!cautions.empty()) intent.caution = join(cautions, " ");
    intent.effect = policy::Effect::edit;
    intent.title = titleOf(*plan_);
    for (const PatchRequest::File& file : request_.named) intent.paths.push_back(file.path.name);
  }

  Task<call::Result> execute(const call::Consent& consent) override {
    co_await choose(consent);
    ErrorWatch errors(files_);
    const std::vector<edits::FileChange> changes = plan_->changes();
    if (call_.fromModel) co_await errors.before(changes, call_.stop);
    std::vector<edits::WrittenFile> written;
    try {
      written = co_await write();
    } catch (const call::DetailedFailure& failure) {
      throw withDeclined(failure);
    }
    for (const edits::WrittenFile& file : written) {
      if (file.current) files_.versions.add(file.path, *file.current);
    }
    Json result = co_await async::offload([&] { return report(written); });
    Json::Array introduced = co_await errors.newErrors(call_.stop);
    if (!introduced.empty()) result.set("diagnostics", std::move(introduced));
    co_return result;
  }

 private:
  /// What becomes of the patch if other lines of its files change.
  enum class Merging { never, offered, outsideHunks, always };

  static constexpr std::string_view mergeOffer =
      "The file keeps changing while the agent works on it. This patch touches none of the changed "
      "lines, and can be merged with them.";

  void chooseMerging() {
    int staleRun = 0;
    bool wasStale = false;
    for (const PatchRequest::File& file : request_.named) {
      if (!call_.fromModel) break;
      staleRun = std::max(staleRun, versions_.stalePatches(file.path.name));
      wasStale = wasStale || versions_.wasStale(file.path.name);
    }
    const config::OnStale onStale = files_.settings.onStale;
    if (onStale == config::OnStale::merge || (onStale == config::OnStale::mergeRetry && wasStale)) {
      merging_ = Merging::always;
    } else if (staleRun >= staleRunBeforeOffer) {
      merging_ = Merging::offered;
    }
  }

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

  /// Pairs each file's state with the version that the patch was made against.
  Task<std::vector<PlannedFile>> lookUp() {
    std::vector<FileState> states = co_await currentStates();
    std::vector<PlannedFile> found;
    for (PatchRequest::File& named : request_.named) {
      PlannedFile file{.state = std::move(states[found.size()])};
      file.seen = file.state.content;
      if (named.digest) {
        co_await checkDigest(named, *named.digest, file);
      } else if (call_.fromModel && !named.isNew) {
        co_await recallVersion(named, file);
      }
      if (!file.state.content && !file.stale && !named.overwritten) {
        co_await failIfMisspelt(call_, named.path);
      }
      found.push_back(std::move(file));
    }
    co_return found;
  }

  Task<> checkDigest(const PatchRequest::File& named, const std::string& given, PlannedFile& file) {
    if (file.state.digest().value_or("").starts_with(given)) co_return;
    if (named.target) {
      const FileState target = co_await files_.reader.state(*named.target, call_.stop);
      if (target.digest().value_or("").starts_with(given)) co_return;
    }
    file.stale = true;
    file.seen = files_.versions.find(named.path, given);
    if (!file.seen &&
        workspace::digestIn(file.state.disk.content).value_or("").starts_with(given)) {
      file.seen = file.state.disk.content;
    }
    if (file.seen) co_return;
    edits::requireContent(file.state);
    if (!call_.fromModel) co_return;
    const std::optional<std::string> digest = co_await versions_.completeDigest(named.path, given);
    if (!digest) {
      throw Failure(
          Fault::invalidArguments,
          fmt::format("{} is not the digest of {}, nor of any version of it that you were "
                      "shown. Leave the digest out: Lockstep knows what you have seen.",
                      given, named.path.name));
    }
    file.seen = co_await versions_.contentOf(named.path, *digest);
  }

  /// Supplies the digest that the model left out, unless it would overwrite what it has not read.
  Task<> recallVersion(PatchRequest::File& named, PlannedFile& file) {
    if (named.overwritten && !versions_.wasRead(named.path.name)) co_return;
    const edits::SessionVersions::Basis basis =
        co_await versions_.basisOf(file.state, named.overwritten);
    named.digest = basis.digest ? basis.digest : file.state.digest();
    if (basis.known && basis.digest == file.state.digest()) co_return;
    file.stale = true;
    file.seen.reset();
    if (basis.digest) file.seen = co_await versions_.contentOf(named.path, *basis.digest);
  }

  Task<> choose(const call::Consent& consent) {
    // An answer is about the hunks that were shown, so typing elsewhere does not void it. A program
    // can send its patch again at no cost, so for one the context of each hunk must hold too.
    if (consent.asked && merging_ != Merging::always) {
      merging_ = call_.fromModel ? Merging::always : Merging::outsideHunks;
    }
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

  /// So that the model does not send the declined hunks again with its retry.
  call::DetailedFailure withDeclined(const call::DetailedFailure& failure) const {
    if (declined_.isNull()) return failure;
    Json details = failure.details();
    for (const auto& [key, value] : declined_.members()) details.set(key, value);
    const std::string message =
        fmt::format("{} The user also declined some hunks, so leave those out.", failure.what());
    return {failure.fault(), message, std::move(details)};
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
      std::vector<FileState> states = co_await currentStates();
      co_await async::offload([&] {
        const std::vector<std::string> approved = hunkBodies(*plan_);
        const bool changed = plan_->rebase(std::move(states), merging_ != Merging::never, cause);
        if (merging_ == Merging::outsideHunks && hunkBodies(*plan_) != approved) {
          plan_->throwStale(cause);
        }
        if (!changed || attempt == mostMergeAttempts) plan_->throwStale(cause);
      });
      if (merging_ == Merging::offered) co_await offerMerge();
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
    if (!consent.allowed()) plan_->throwStale(declinedMergeCause);
    co_await choose(consent);
  }

  Json report(const std::vector<edits::WrittenFile>& written) const {
    Json result{{"files", Json::array()}, {"diff", toValidUtf8(plan_->diff())}};
    auto next = written.begin();
    for (const PlannedFile& file : plan_->files()) {
      const std::string& name = file.state.path.name;
      Json entry{{"path", name}, {"digest", workspace::digestIn(file.after)}};
      if (file.movedFrom && file.changes()) {
        entry.set("from", plan_->files()[*file.movedFrom].state.path.name);
      }
      std::string unseen;
      if (file.changes()) {
        entry.set("digest", workspace::digestIn(next->current))
            .setIfPresent("version", next->version);
        if (next->unsaved) entry.set("dirty", true);
        unseen = file.diff(file.after, next->current).text;
        ++next;
      } else if (file.state.document) {
        entry.set("version", file.state.document->version);
      }
      // The new digest vouches for these changes too, so the model must see them.
      if (file.stale) {
        entry.set("mergedWith", toValidUtf8(file.diff(file.seen, file.state.content).text));
      }
      if (!unseen.empty()) entry.set("extraDiff", toValidUtf8(unseen));
      result.edit("files").push(std::move(entry));
    }
    if (plan_->merged()) result.set("merged", true);
    for (const auto& [key, value] : declined_.members()) result.set(key, value);
    return result;
  }

  edits::Files& files_;
  edits::SessionVersions& versions_;
  const call::Call& call_;
  PatchRequest request_;
  Merging merging_ = Merging::never;
  std::unique_ptr<PatchPlan> plan_;
  /// `declined` and `reason`, for the result.
  Json declined_;
};

class ApplyPatch final : public call::Tool {
 public:
  const call::ToolSpec& spec() const override { return wholePatchSpec(); }
  const call::ToolSpec& specFor(std::string_view model) const override {
    return patchSpecFor(model);
  }

  events::CallWording describe(const Json& arguments) const override {
    return {events::CallKind::edit, titleOfPatch(arguments), pathsInPatch(arguments)};
  }

  void present(const Json& /*arguments*/, call::ResultText& text) const override {
    presentPatch(text);
  }

  std::string summarise(const Json& result) const override { return summarisePatch(result); }

  Task<std::unique_ptr<call::Action>> prepare(const call::Call& call) override {
    return preparePatch(call, call.arguments);
  }
};

}  // namespace

Task<std::unique_ptr<call::Action>> preparePatch(const call::Call& call, const Json& arguments) {
  co_await call.view.files.writer.recover(&call.session);
  const edits::Locator locator = call.view.files.locator;
  PatchRequest request = co_await async::offloadIf(events::isLarge(arguments), [&] {
    try {
      return PatchRequest(arguments, locator, call.fromModel);
    } catch (const Failure& failure) {
      if (failure.fault() != Fault::outsideWorkspace || !call.fromModel) throw;
      throw Failure(failure.fault(),
                    fmt::format("{} For a scratch file, have run_command write it in $TMPDIR.",
                                failure.what()));
    }
  });
  auto patch = std::make_unique<Patch>(call, std::move(request));
  co_await patch->prepare();
  co_return patch;
}

std::shared_ptr<call::Tool> applyPatchTool() { return std::make_shared<ApplyPatch>(); }

}  // namespace lockstep::tools
