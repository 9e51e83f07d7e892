#include "server/session/range_patch.hpp"

#include <algorithm>

#include "base/digest.hpp"
#include "server/agent/pipeline.hpp"
#include "server/edits/excerpt.hpp"
#include "workspace/text/decoding.hpp"
#include "workspace/text/lines.hpp"

namespace lockstep::session {
namespace {

/// Each try needs only a pause in the typing as long as one round trip to the editor.
constexpr int mostRangeTries = 100;

struct RangeEdit {
  call::Tool& applyPatch;
  workspace::RootedPath path;
  workspace::SelectedText place;
  std::string text;
  /// Why it was not written, in words for the user.
  std::optional<Failure> failure;

  /// The patch that makes it in the file as that is now. It blocks.
  Json patchFor(const workspace::FileState& file) const {
    const workspace::Decoded decoded =
        edits::decodeVersion(file, edits::requireContent(file).bytes());
    const std::optional<workspace::SelectedText> now = place.followedInto(workspace::decodeStrays(
        workspace::withoutBom(decoded.text()), workspace::StrayBytes::latin1));
    if (!now) {
      throw Failure(Fault::stale,
                    "The selected text was edited while the model worked, so it was left as it "
                    "is. Select it and ask again.");
    }
    const bool crlf =
        workspace::endingsOf(now->before + now->selected + now->after) == workspace::Endings::crlf;
    Json entry{{"path", path.name},
               {"digest", file.digest()},
               {"content",
                now->before + (crlf ? workspace::withEndings(text, "\r\n") : text) + now->after}};
    return Json::object().set("files", Json::array().push(std::move(entry)));
  }
};

/// Makes the patch anew whenever typing has made it stale.
class RangeAction final : public call::Action {
 public:
  RangeAction(RangeEdit& edit, call::Call call) : edit_(edit), call_(std::move(call)) {}

  Task<> prepare() {
    co_await attempt(nullptr);
    intent = patch_->intent;
  }

  Task<call::Result> execute(const call::Consent& consent) override {
    co_await attempt(&consent);
    co_return std::move(result_);
  }

 private:
  /// Prepares the patch, and with a consent also writes it.
  Task<> attempt(const call::Consent* consent) {
    for (int tries = 1;; ++tries) {
      bool followed = patch_ != nullptr;
      try {
        if (!patch_) {
          const workspace::FileState file =
              co_await call_.view.files.reader.state(edit_.path, call_.stop);
          call_.arguments = co_await async::offload([&] { return edit_.patchFor(file); });
          followed = true;
          patch_ = co_await edit_.applyPatch.prepare(call_);
        }
        if (consent == nullptr) co_return;
        if (patch_->intent.caution && patch_->intent.caution != intent.caution) {
          throw Failure(Fault::denied, *patch_->intent.caution + " Nothing was changed.");
        }
        result_ = co_await patch_->execute(*consent);
        co_return;
      } catch (const Failure& failure) {
        patch_.reset();
        if (failure.fault() == Fault::stale && followed && tries < mostRangeTries) continue;
        edit_.failure.emplace(failure.fault(), failure.what());
        throw;
      }
    }
  }

  RangeEdit& edit_;
  call::Call call_;
  std::unique_ptr<call::Action> patch_;
  call::Result result_{Json()};
};

/// `apply_patch` to the log, rules and hooks, but it finds its text by place and not by content.
class RangeTool final : public call::Tool {
 public:
  explicit RangeTool(RangeEdit& edit) : edit_(edit) {}

  const call::ToolSpec& spec() const override { return edit_.applyPatch.spec(); }
  events::CallWording describe(const Json& arguments) const override {
    return edit_.applyPatch.describe(arguments);
  }
  std::string summarise(const Json& result) const override {
    return edit_.applyPatch.summarise(result);
  }
  Task<std::unique_ptr<call::Action>> prepare(const call::Call& call) override {
    auto action = std::make_unique<RangeAction>(edit_, call);
    co_await action->prepare();
    co_return action;
  }

 private:
  RangeEdit& edit_;
};

}  // namespace

Task<> patchRange(Recorder& session, workspace::RootedPath path, workspace::SelectedText place,
                  std::string text, std::stop_token stop) {
  const auto& applyPatch =
      *std::ranges::find_if(session.project().builtInTools(),
                            [](const auto& tool) { return tool->spec().name == "apply_patch"; });
  Json replacement{{"old", place.selected}, {"new", text}};
  Json entry{{"path", path.name}, {"edits", Json::array().push(std::move(replacement))}};
  agent::CallRequest request{"call-" + randomHex(6), applyPatch->spec().name,
                             Json::object().set("files", Json::array().push(std::move(entry)))};
  RangeEdit edit{*applyPatch, std::move(path), std::move(place), std::move(text)};
  const call::Toolset toolset = {std::make_shared<RangeTool>(edit)};
  const agent::CallOutcome outcome =
      co_await agent::runCall(session, toolset, std::move(request), stop);
  if (outcome.result["ok"].boolean()) co_return;
  async::throwIfCancelled(stop);
  if (edit.failure) throw Failure(edit.failure->fault(), edit.failure->what());
  const std::string& refusal = outcome.result["error"]["message"].text();
  // The rest of a user's denial is advice for a model.
  throw Failure(Fault::denied,
                refusal.starts_with("The user denied") ? "The rewrite was denied." : refusal);
}

}  // namespace lockstep::session
