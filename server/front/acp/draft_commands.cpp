#include "server/front/acp/draft_commands.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/async/scope.hpp"
#include "base/counts.hpp"
#include "base/digest.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "server/front/acp/messages.hpp"
#include "server/front/drafts.hpp"

namespace lockstep::acp {
namespace {

struct OfferedCommand {
  std::string_view name;
  std::string_view description;
  std::string_view hint;
};

constexpr std::array<OfferedCommand, 6> offeredCommands = {{
    {"draft", "Run a prompt in a private draft, to merge later", "the prompt"},
    {"drafts", "List the drafts and sub-agents", ""},
    {"diff", "Show what a draft would merge", "[draft's id] [path]"},
    {"merge", "Bring a draft's changes into your files", "[draft's id] [path]"},
    {"catchup", "Bring your changes into a draft, and resolve conflicts", "[draft's id]"},
    {"discard", "Drop a draft", "[draft's id]"},
}};

bool hasTemplate(const Json& templates, std::string_view name) {
  return std::ranges::any_of(templates.items(),
                             [&](const Json& one) { return one["name"].text() == name; });
}

/// Takes the first word off the text.
std::string takeWord(std::string& text) {
  std::string word = text.substr(0, text.find_first_of(" \t\n"));
  text = std::string(trim(std::string_view(text).substr(word.size())));
  return word;
}

bool looksLikeId(std::string_view word) {
  constexpr size_t shortest = 4;
  return word.size() >= shortest && word.find_first_not_of("0123456789abcdef") == word.npos;
}

}  // namespace

/// One command, while it runs.
class DraftCommands::Invocation {
 public:
  Invocation(DraftCommands& owner, std::shared_ptr<Relay> chat, api::Prompt prompt,
             std::stop_token stop)
      : owner_(owner), chat_(std::move(chat)), prompt_(std::move(prompt)), stop_(std::move(stop)) {}

  Task<std::string> run() {
    try {
      co_await async::finally(carryOut(), leave());
    } catch (const Failure& failure) {
      if (!stop_.stop_requested()) say(failure.what());
    }
    co_return stop_.stop_requested() ? "cancelled" : stopReason_;
  }

 private:
  Task<> carryOut() {
    const std::string name = takeWord(prompt_.text);
    if (name == "/draft") co_return co_await start();
    if (name == "/drafts") co_return co_await list();
    co_await findDraft();
    // A mistyped id must not be passed over in favour of another draft.
    const bool hasMoreWords = !prompt_.text.empty() && prompt_.context.empty();
    if (hasMoreWords && (name == "/discard" || name == "/catchup")) {
      throw Failure(Fault::invalidArguments,
                    name + " takes one draft's id, of at least 4 characters. /drafts lists them.");
    }
    if (name == "/discard") co_return co_await discard();
    co_await host_.open(draftId_);
    show();
    if (name == "/diff") co_return co_await diff();
    if (name == "/merge") co_return co_await follow(merge());
    co_await follow(catchUp());
  }

  Task<> start() {
    if (prompt_.text.empty())
      throw Failure(Fault::invalidArguments, "Give the prompt after it: /draft Fix the tests");
    api::Options options = host_.options(chat_->sessionId());
    host_.requireModel(options.model);
    options.draft = true;
    const std::vector<std::string> targets = co_await front::listTargets(host_, stop_);
    if (!targets.empty()) {
      std::vector<std::string> places = {"Here"};
      places.insert(places.end(), targets.begin(), targets.end());
      const std::optional<size_t> place =
          co_await choose("Where should the draft run?", Json::Array(), places);
      if (!place) co_return say("No draft was started.");
      if (*place > 0) options.target = places[*place];
    }
    // ACP has no list of unsaved files, but the draft should at least see those of its prompt.
    std::vector<Path> attached;
    for (const api::Prompt::Attachment& item : prompt_.context) {
      if (item.path) attached.push_back(workspace::realPath(*item.path));
    }
    if (owner_.editor_.reads()) co_await owner_.editor_.refresh(std::move(attached), stop_);
    draftId_ = co_await host_.create(options);
    owner_.lastDraftOf_[chat_->sessionId()] = draftId_;
    show();
    say(fmt::format("Draft {} has started. {}", front::shortId(draftId_),
                    host_.mode(draftId_) == config::Mode::plan ? api::draftInPlanMode
                                                               : "Your files stay as they are."));
    co_await follow(host_.prompt(draftId_, std::move(prompt_)));
    async::throwIfCancelled(stop_);
    const Json result = co_await request("draft/diff", front::naming(draftId_));
    say(fmt::format("Draft {} has {}. Next: /diff, /merge or /discard.", front::shortId(draftId_),
                    front::DraftDiff::of(result).summary()));
  }

  Task<> list() {
    const std::vector<front::ListedSession> listed =
        co_await front::listDrafts(host_, chat_->sessionId(), stop_);
    std::string text = listed.empty() ? "This project has no drafts. /draft starts one."
                                      : "These are the drafts and sub-agents.";
    for (const front::ListedSession& one : listed)
      text += fmt::format("\n{}", front::describe(one, 8));
    say(text);
  }

  Task<> diff() {
    const Json result = co_await request("draft/diff", paramsWithPath());
    const auto changes = front::DraftDiff::of(result);
    say(fmt::format("{}: {}. {}", name_, changes.summary(), changes.leftBehind));
    if (!changes.text.empty())
      chat_->send(chunkUpdate("agent_message_chunk", fencedDiff(changes.text)));
  }

  /// Gives the id of a turn that resolves conflicts, if the user asks for one.
  Task<std::string> merge() {
    const Json params = paramsWithPath().set("dryRun", true);
    const Json preview = co_await request("draft/merge", params);
    const size_t files = preview["files"].items().size();
    std::vector<std::string> choices;
    if (files > 0) choices.push_back("Merge " + countOfFiles(files));
    if (!preview["resolvable"].items().empty())
      choices.emplace_back("First catch up, and have the agent resolve the conflicts");
    if (!choices.empty()) {
      Json::Array content(1, verbatimContent(preview["message"].text()));
      if (files > 0) content.push_back(diffTextContent(preview["diff"].text()));
      const std::optional<size_t> picked =
          co_await choose(fmt::format("{}: merge it?", name_), std::move(content), choices);
      if (!picked) {
        say("Nothing was changed.");
        co_return "";
      }
      if (*picked > 0 || files == 0) co_return co_await catchUp();
    }
    const Json result = co_await front::mergeAsPreviewed(host_, params, preview, stop_);
    say(result["message"].text());
    if (!result["files"].items().empty())
      say("To take that back, in a terminal: lockstep undo " + front::shortId(draftId_));
    co_return "";
  }

  Task<std::string> catchUp() {
    const Json params = front::naming(draftId_).set("resolve", true);
    const Json result = co_await request("draft/catchUp", params);
    say(result["message"].text());
    resolves_ = result.contains("turnId");
    co_return result["turnId"].text();
  }

  Task<> discard() {
    const bool atWork = co_await front::isAtWork(host_, draftId_, stop_);
    if (!merged_ || atWork) {
      const std::vector<std::string> choices(1, "Discard it for good");
      const std::optional<size_t> picked =
          co_await choose(name_ + " is not merged. Discard it?", Json::Array(), choices);
      if (!picked) co_return say("The draft is kept.");
    }
    co_await request("draft/discard", front::naming(draftId_));
    say(name_ + " is discarded.");
  }

  /// The one whose id is given, else this chat, its last draft, or the latest open one.
  Task<> findDraft() {
    std::vector<api::Summary> drafts = co_await host_.list();
    std::erase_if(drafts, [](const api::Summary& one) {
      return !one.draft || one.draft->state == events::DraftState::discarded;
    });
    const auto named = [&](const std::string& id) {
      return std::ranges::find(drafts, id, &api::Summary::sessionId);
    };
    auto found = named(chat_->sessionId());
    if (std::string rest = prompt_.text; looksLikeId(takeWord(rest))) {
      const std::string prefix = takeWord(prompt_.text);
      std::erase_if(drafts, [&](const auto& one) { return !one.sessionId.starts_with(prefix); });
      if (drafts.size() != 1) {
        throw Failure(Fault::notFound,
                      fmt::format("\"{}\" does not name one draft. /drafts lists them.",
                                  firstLine(prefix, 80)));
      }
      found = drafts.begin();
    }
    if (found == drafts.end()) found = named(owner_.lastDraftOf_[chat_->sessionId()]);
    if (found == drafts.end()) {
      found = std::ranges::find_if(
          drafts, [](const api::Summary& one) { return one.isOpenDraft() && !one.isSubagent; });
    }
    if (found == drafts.end())
      throw Failure(Fault::notFound, "This project has no open draft. /draft starts one.");
    draftId_ = found->sessionId;
    merged_ = found->draft && found->draft->state == events::DraftState::merged;
    name_ = fmt::format("Draft {} \"{}\"", front::shortId(draftId_), firstLine(found->title, 60));
  }

  /// The rest of the line is a path, or a file that was mentioned.
  Json paramsWithPath() const {
    Json params = front::naming(draftId_);
    if (!prompt_.context.empty() && prompt_.context.front().path)
      return params.set("path", prompt_.context.front().path->string());
    return prompt_.text.empty() ? params : params.set("path", prompt_.text);
  }

  /// Has the open draft's turns and questions appear in this chat, unless it has one of its own.
  void show() {
    if (const auto own = owner_.relays_.find(draftId_); own != owner_.relays_.end()) {
      draft_ = own->second;
      return;
    }
    if (!owner_.shownIn_.emplace(draftId_, chat_->sessionId()).second)
      throw Failure(Fault::conflict, "That draft is at work for another chat. Let that finish.");
    owner_.editor_.speakFor(chat_->sessionId());
    draft_ = chat_->guest(draftId_);
    isGuest_ = true;
  }

  /// A draft that only this chat shows is closed, which ends its process.
  Task<> leave() {
    if (!isGuest_) co_return;
    const ScopeExit left([this] { owner_.shownIn_.erase(draftId_); });
    if (!owner_.relays_.contains(draftId_)) co_await host_.close(draftId_);
    co_await draft_->leave();
  }

  Task<> follow(Task<std::string> start) {
    async::throwIfCancelled(stop_);
    stopReason_ = co_await draft_->follow(std::move(start), stop_);
    if (resolves_ && stopReason_ == "end_turn") say("Your files are as they were. Next: /merge.");
  }

  Task<Json> request(std::string method, Json params) {
    return front::request(host_, std::move(method), std::move(params), stop_);
  }

  void say(std::string_view text) { chat_->send(noticeUpdate(trim(text))); }

  /// Asks as for a permission, which every client can show. Nothing if the user picks none.
  Task<std::optional<size_t>> choose(std::string title, Json::Array content,
                                     const std::vector<std::string>& choices) {
    Json call{{"toolCallId", "draft-" + randomHex(6)},
              {"title", printable(title)},
              {"content", std::move(content)}};
    Json options = Json::array();
    for (size_t at = 0; at < choices.size(); ++at) {
      options.push({{"optionId", std::to_string(at)},
                    {"name", printable(choices[at])},
                    {"kind", "allow_once"}});
    }
    options.push({{"optionId", "none"}, {"name", "Cancel"}, {"kind", "reject_once"}});
    Json params{
        {"sessionId", chat_->sessionId()}, {"toolCall", call}, {"options", std::move(options)}};
    chat_->send(call.set("sessionUpdate", "tool_call"));
    const Json reply =
        co_await owner_.peer_.request("session/request_permission", std::move(params), stop_);
    std::optional<size_t> picked;
    for (size_t at = 0; at < choices.size(); ++at) {
      if (reply["outcome"]["optionId"].text() == std::to_string(at)) picked = at;
    }
    chat_->send({{"sessionUpdate", "tool_call_update"},
                 {"toolCallId", call["toolCallId"]},
                 {"status", picked ? "completed" : "failed"}});
    co_return picked;
  }

  DraftCommands& owner_;
  api::Host& host_ = owner_.host_;
  std::shared_ptr<Relay> chat_;
  /// Its text loses each word as that is read.
  api::Prompt prompt_;
  std::stop_token stop_;
  std::string draftId_;
  std::string name_;
  bool merged_ = false;
  bool resolves_ = false;
  std::shared_ptr<Relay> draft_;
  bool isGuest_ = false;
  std::string stopReason_ = "end_turn";
};

void DraftCommands::addTo(Json& templates) {
  for (const auto& [name, description, hint] : offeredCommands) {
    if (hasTemplate(templates, name)) continue;
    Json command{{"name", name}, {"description", description}};
    if (!hint.empty()) command.set("input", Json::object().set("hint", hint));
    templates.push(std::move(command));
  }
}

Task<bool> DraftCommands::isCommand(std::string text) {
  if (!text.starts_with('/')) co_return false;
  const std::string name = takeWord(text).substr(1);
  if (std::ranges::count(offeredCommands, name, &OfferedCommand::name) == 0) co_return false;
  const Json templates = co_await host_.promptTemplates();
  co_return !hasTemplate(templates, name);
}

Task<std::string> DraftCommands::run(std::shared_ptr<Relay> chat, api::Prompt prompt) {
  const auto [entry, isNew] = running_.try_emplace(chat->sessionId());
  if (!isNew) throw Failure(Fault::conflict, "The last command is still running. Cancel it first.");
  const ScopeExit done([this, ended = entry] { running_.erase(ended); });
  Invocation invocation(*this, std::move(chat), std::move(prompt), entry->second.get_token());
  co_return co_await invocation.run();
}

void DraftCommands::cancel(const std::string& chatId) {
  if (const auto found = running_.find(chatId); found != running_.end())
    found->second.request_stop();
}

const std::string& DraftCommands::chatOf(const std::string& sessionId) const {
  const auto found = shownIn_.find(sessionId);
  return found == shownIn_.end() ? sessionId : found->second;
}

}  // namespace lockstep::acp
