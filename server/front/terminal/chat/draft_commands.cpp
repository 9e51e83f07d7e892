// The conversation's commands for drafts.

#include <fmt/format.h>

#include "base/counts.hpp"
#include "server/front/drafts.hpp"
#include "server/front/terminal/chat/diff_lines.hpp"
#include "server/front/terminal/chat/slash_commands.hpp"

namespace lockstep::terminal {
namespace {

/// An id must not be passed over in favour of the draft that is shown.
void refuseDraftArgument(const std::string& argument) {
  if (argument.empty()) return;
  throw Failure(Fault::invalidArguments,
                "That command is for the draft that is shown. /drafts ID opens another.");
}

}  // namespace

void SlashCommands::requireDraft() const {
  if (!session_.isDraft()) {
    throw Failure(
        Fault::invalidArguments,
        "This session works on your files. /draft starts a draft, and /drafts opens one.");
  }
  requireSession();
}

Task<> SlashCommands::startDraft(Argument prompt, std::stop_token stop) {
  const std::vector<std::string> targets = co_await front::listTargets(session_.host(), stop);
  std::optional<std::string> target;
  if (!targets.empty()) {
    Menu menu{.heading = linesOf("Where should the draft run?", look::bold),
              .typing = Menu::Typing::filter};
    menu.items.reserve(targets.size() + 1);
    menu.items.push_back({"Here"});
    for (const std::string& name : targets) menu.items.push_back({name});
    const Picked picked = co_await display_.choose(menu, stop);
    if (!picked.index) co_return;
    if (*picked.index > 0) target = targets[*picked.index - 1];
  }
  if (!session_.isDraft()) beforeDraft_ = session_.id();
  rewoundTo_.clear();
  session_.startDraft(std::move(target));
  display_.transcript.say("── New draft: your files stay as they are until /merge ──");
  if (!prompt.empty()) co_await session_.prompt(prompt, stop);
}

Task<> SlashCommands::drafts(Argument prefix, std::stop_token stop) {
  std::vector<front::ListedSession> listed =
      co_await front::listDrafts(session_.host(), session_.id(), stop);
  std::erase_if(listed, [&](const auto& one) { return !one.sessionId.starts_with(prefix); });
  if (listed.empty()) {
    throw Failure(Fault::notFound, prefix.empty() ? "This project has no drafts. /draft starts one."
                                                  : "No draft's or sub-agent's id begins so.");
  }
  Menu menu{.heading = linesOf("Open a draft or a sub-agent", look::bold),
            .typing = Menu::Typing::filter};
  menu.items.reserve(listed.size());
  for (const front::ListedSession& one : listed) {
    menu.items.push_back(
        {one.label(), fmt::format("{}  {}, {}{}", front::shortId(one.sessionId), one.kind(),
                                  one.progress, one.sessionId == session_.id() ? ", shown" : "")});
  }
  Picked picked{.index = 0};
  if (prefix.empty() || listed.size() > 1) picked = co_await display_.choose(menu, stop);
  if (!picked.index || listed[*picked.index].sessionId == session_.id()) co_return;
  if (!session_.isDraft()) beforeDraft_ = session_.id();
  display_.transcript.say(fmt::format("── {} ──", menu.items[*picked.index].label));
  co_await session_.open(listed[*picked.index].sessionId, false, stop);
}

Task<> SlashCommands::diffOfDraft(Argument path, std::stop_token stop) {
  Json params = Json::object();
  if (!path.empty()) params.set("path", pathIn(path));
  const Json result = co_await session_.request("draft/diff", params, stop);
  const auto diff = front::DraftDiff::of(result);
  display_.transcript.print(diffLines(diff.text));
  if (diff.paths.empty())
    display_.transcript.say(path.empty() ? "The draft has nothing to merge." : "No changes there.");
  if (!diff.leftBehind.empty()) display_.transcript.say(diff.leftBehind);
}

Task<> SlashCommands::merge(Argument path, std::stop_token stop) {
  requireDraft();
  Json params = front::naming(session_.id()).set("dryRun", true);
  if (!path.empty()) params.set("path", pathIn(path));
  const Json preview = co_await session_.request("draft/merge", params, stop);
  const size_t files = preview["files"].items().size();
  const bool conflicts = !preview["conflicts"].items().empty();
  std::string key = "y";
  if (files > 0 || conflicts) {
    display_.transcript.print(diffLines(preview["diff"].text()));
    Menu menu{.heading = linesOf("Go on with this merge?", look::bold)};
    append(menu.heading,
           linesOf(preview["message"].text(), conflicts ? look::yellow : look::plain));
    if (files > 0) menu.items.push_back({"Merge " + countOfFiles(files), "", "y"});
    if (files > 1) menu.items.push_back({"Choose files", "", "f"});
    if (!preview["resolvable"].items().empty())
      menu.items.push_back({"First catch up, and have the agent resolve that", "", "c"});
    menu.items.push_back({"No", "", "n"});
    const Picked picked = co_await chooseAfterWait(menu, stop);
    key = picked.index ? menu.items[*picked.index].key : "n";
  }
  if (key == "y") {
    const Json result = co_await front::mergeAsPreviewed(session_.host(), params, preview, stop);
    // Otherwise its event says so.
    if (!result.contains("turnId")) display_.transcript.say(result["message"].text());
  } else if (key == "f") {
    co_await mergeByFile(preview, stop);
  } else if (key == "c") {
    const std::string none;
    co_await catchUp(none, stop);
  } else {
    display_.transcript.say("Nothing was changed.");
  }
}

Task<> SlashCommands::mergeByFile(Json preview, std::stop_token stop) {
  const Json::Array& paths = preview["files"].items();
  Menu menu{.escape = "stop"};
  menu.items = {{"Merge it", "", "y"}, {"Leave it in the draft", "", "n"}};
  for (size_t at = 0; at < paths.size(); ++at) {
    const Json params = front::naming(session_.id()).set("path", paths[at]).set("dryRun", true);
    const Json one = co_await session_.request("draft/merge", params, stop);
    if (one["files"].items().empty()) continue;
    menu.heading = {
        Line(fmt::format("File {} of {}: {}", at + 1, paths.size(), paths[at].text()), look::bold)};
    append(menu.heading, diffLines(one["diff"].text(), paths[at].text()));
    const Picked picked = co_await chooseAfterWait(menu, stop);
    if (!picked.index) co_return;
    if (picked.index == 0U) co_await front::mergeAsPreviewed(session_.host(), params, one, stop);
  }
}

Task<> SlashCommands::catchUp(Argument none, std::stop_token stop) {
  refuseDraftArgument(none);
  requireDraft();
  const Json params = Json::object().set("resolve", true);
  co_await session_.request("draft/catchUp", params, stop);
}

Task<> SlashCommands::discard(Argument none, std::stop_token stop) {
  refuseDraftArgument(none);
  requireDraft();
  const std::string sessionId = session_.id();
  const bool atWork = co_await front::isAtWork(session_.host(), sessionId, stop);
  if (atWork || session_.host().summaryOf(sessionId).isOpenDraft()) {
    Menu menu{.heading = linesOf("This draft is not merged. Discard it for good?", look::bold),
              .selected = 1};
    menu.items = {{"Yes", "", "y"}, {"No", "", "n"}};
    const Picked picked = co_await chooseAfterWait(menu, stop);
    if (picked.index != 0U) co_return display_.transcript.say("The draft is kept.");
  }
  // It is left first, so that this window does not also tell of its end.
  session_.startNew();
  const Json params = front::naming(sessionId);
  co_await session_.request("draft/discard", params, stop);
  co_await session_.request("session/close", params, stop);
  const std::string earlier = std::exchange(beforeDraft_, {});
  if (!earlier.empty()) co_await session_.open(earlier, true, stop);
  display_.transcript.say(earlier.empty() ? "── Discarded. This is a new session ──"
                                          : "── Discarded. This is the earlier session again ──");
}

}  // namespace lockstep::terminal
