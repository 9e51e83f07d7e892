#include "server/cli/draft_commands.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "server/cli/session_choice.hpp"
#include "server/front/drafts.hpp"
#include "server/front/terminal/session_command.hpp"
#include "server/front/terminal/turn_view.hpp"

namespace lockstep::cli {
namespace {

using terminal::Style;

std::string nameOfDraft(const journal::Summary& draft) {
  return fmt::format("{} \"{}\"", front::shortId(draft.sessionId), firstLine(draft.title, 60));
}

class Merge final : public terminal::SessionCommand {
 public:
  Merge(const Context& context, journal::Summary draft, MergeOptions options)
      : SessionCommand(context.paths, context.settings, context.root),
        draft_(std::move(draft)),
        options_(std::move(options)) {
    view_.inDraft = true;
  }

  Task<int> main() {
    try {
      co_return co_await merge();
    } catch (const Failure& failure) {
      if (!interrupted() || failure.fault() != Fault::cancelled) throw;
    }
    errors_.line("Cancelled.", Style::yellow);
    co_return terminal::exitCancelled;
  }

  void onDelta(const std::string& /*sessionId*/, const events::Delta& delta) override {
    if (resolving_) view_.show(delta);
  }

 private:
  void show(const api::Delivery& delivery) override {
    if (resolving_) view_.show(delivery.event);
  }

  Task<int> merge() {
    errors_.line("Draft " + nameOfDraft(draft_), Style::dim);
    co_await host_.open(draft_.sessionId);
    if (options_.catchesUp) co_await catchUp();
    Json params = front::naming(draft_.sessionId);
    if (options_.path) {
      params.set("path", std::filesystem::absolute(*options_.path).lexically_normal().string());
      co_await requireChanges(params);
    }
    const bool previews = options_.dryRun || !options_.confirmed;
    params.set("dryRun", previews);
    const Json first = co_await request("draft/merge", params);
    if (!options_.dryRun && first.contains("refusal"))
      throw Failure(Fault::conflict, first["refusal"].text());
    out_.patch(first["diff"].text());
    const bool writes = !first["files"].items().empty();
    if (!previews || options_.dryRun || (!writes && !first["conflicts"].items().empty()))
      co_return report(first);
    if (writes) {
      errors_.line(first["message"].text());
      const bool agreed = co_await confirm();
      if (!agreed) co_return 1;
    }
    const Json result =
        co_await front::mergeAsPreviewed(host_, std::move(params), first, interruption());
    co_return report(result);
  }

  /// A mistyped path must not pass for a merge.
  Task<> requireChanges(Json params) {
    const Json there = co_await request("draft/diff", std::move(params));
    if (there["files"].items().empty())
      throw Failure(Fault::notFound, "The draft has nothing to merge at that path.");
  }

  Task<bool> confirm() {
    if (asker_) co_return co_await asker_->confirm("Go on with this merge?", interruption());
    errors_.line("Nothing was merged, as there is no terminal to ask at. Add --yes.");
    co_return false;
  }

  Task<> catchUp() {
    resolving_ = true;
    const events::TurnFinished ending = co_await follow(draft_.sessionId, startCatchingUp());
    resolving_ = false;
    if (ending.reason == events::TurnEnd::completed) co_return;
    async::throwIfCancelled(interruption());
    throw Failure(Fault::conflict,
                  fmt::format("The conflicts were not resolved, so nothing was merged. {}",
                              ending.error ? ending.error->message : "The turn was cancelled."));
  }

  Task<std::string> startCatchingUp() {
    const Json params = front::naming(draft_.sessionId).set("resolve", true);
    const Json result = co_await request("draft/catchUp", params);
    errors_.line(result["message"].text());
    co_return result["turnId"].text();
  }

  int report(const Json& result) {
    const bool whole = result["conflicts"].items().empty();
    errors_.line(result["message"].text(), whole ? Style::plain : Style::yellow);
    const std::string id = front::shortId(draft_.sessionId);
    if (!result["resolvable"].items().empty()) {
      errors_.line(
          fmt::format("To have the draft's agent resolve that: lockstep merge {} --catch-up", id));
    }
    if (result.contains("writtenIn"))
      errors_.line("To take that back: lockstep undo " + id, Style::dim);
    return whole ? 0 : 1;
  }

  journal::Summary draft_;
  MergeOptions options_;
  /// Standard output is for the diff alone.
  terminal::TurnView view_{errors_, errors_};
  bool resolving_ = false;
};

/// Runs `work` with a host of that folder.
template <typename Work>
auto withHostAt(const Path& root, Work work) {
  const Context context = Context::loadFor(root, true);
  api::Host host(context.paths, context.settings, {root});
  return async::run(async::finally(work(host), host.shutdown()));
}

}  // namespace

int runDrafts(const config::Paths& paths, bool json) {
  std::vector<Path> roots;
  for (const journal::Summary& session : sessionsAround(paths)) {
    if (std::ranges::count(roots, session.root) == 0) roots.push_back(session.root);
  }
  const Path here = std::filesystem::current_path();
  terminal::Terminal out(stdout);
  Json listed = Json::array();
  for (const Path& root : roots) {
    const auto list = [](api::Host& host) { return front::listDrafts(host, "", {}); };
    const std::string place =
        root == here ? "" : fmt::format("  (in {})", root.lexically_relative(here).string());
    for (front::ListedSession& session : withHostAt(root, list)) {
      if (!json) out.line(front::describe(session, session.sessionId.size()) + place);
      listed.push(std::move(session.listed.set("root", root.string())));
    }
  }
  if (json) {
    terminal::printJsonLine(Json::object().set("drafts", std::move(listed)).dumpIndented());
  } else if (listed.items().empty()) {
    terminal::Terminal(stderr).line(
        "This project has no drafts. Start one with `lockstep run --draft PROMPT`.");
  }
  return 0;
}

int runMerge(const config::Paths& paths, const MergeOptions& options) {
  journal::Summary draft = chooseDraft(paths, options.draft);
  const Context context = Context::loadFor(draft.root);
  Merge command(context, std::move(draft), options);
  return command.run(command.main());
}

int runDiscard(const config::Paths& paths, const std::vector<std::string>& prefixes,
               bool confirmed) {
  // All are found first, so that a wrong id costs nothing.
  std::vector<journal::Summary> drafts;
  drafts.reserve(prefixes.size() + 1);
  for (const std::string& prefix : prefixes) drafts.push_back(chooseDraft(paths, prefix));
  if (prefixes.empty()) drafts.push_back(chooseDraft(paths, std::nullopt));

  terminal::Terminal errors(stderr);
  size_t unmerged = 0;
  for (const journal::Summary& draft : drafts) {
    const auto isAtWork = [&](api::Host& host) {
      return front::isAtWork(host, draft.sessionId, {});
    };
    if (confirmed || !(draft.isOpenDraft() || withHostAt(draft.root, isAtWork))) continue;
    errors.line("Not merged: " + nameOfDraft(draft));
    ++unmerged;
  }
  const std::string question =
      fmt::format("Discard {} for good? This cannot be undone.", unmerged == 1 ? "it" : "them");
  if (unmerged > 0 && !terminal::confirm(errors, question)) return 1;

  int code = 0;
  for (const journal::Summary& draft : drafts) {
    try {
      withHostAt(draft.root, [&](api::Host& host) {
        return front::request(host, "draft/discard", front::naming(draft.sessionId), {});
      });
      errors.line("Discarded: " + nameOfDraft(draft));
    } catch (const Failure& failure) {
      errors.line(fmt::format("lockstep: {}: {}", nameOfDraft(draft), failure.what()), Style::red);
      code = 1;
    }
  }
  return code;
}

}  // namespace lockstep::cli
