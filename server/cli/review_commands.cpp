#include "server/cli/review_commands.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <set>

#include "base/async/loop.hpp"
#include "base/async/scope.hpp"
#include "base/counts.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"
#include "server/api/host.hpp"
#include "server/cli/session_choice.hpp"
#include "server/drafts/merge_changes.hpp"
#include "server/events/calls.hpp"
#include "server/events/changes.hpp"
#include "server/events/messages.hpp"
#include "server/events/moved.hpp"
#include "server/events/turn.hpp"
#include "server/front/drafts.hpp"
#include "server/front/terminal/terminal.hpp"
#include "server/journal/catalog.hpp"
#include "server/review/git_patch.hpp"
#include "server/review/history.hpp"
#include "workspace/paths/git_layout.hpp"

namespace lockstep::cli {

namespace {

struct ListedTurn {
  std::string id;
  /// The prompt, or else the tool that was called.
  std::string request;
  std::set<std::string> changed;
};

void addToTurns(std::vector<ListedTurn>& turns, const events::Event& event) {
  if (event.is<events::TurnStarted>()) turns.push_back({event.turnId});
  if (turns.empty()) return;
  if (turns.back().request.empty()) {
    if (const auto message = event.as<events::UserMessage>()) turns.back().request = message->text;
    if (const auto call = event.as<events::ToolRequested>()) turns.back().request = call->name;
  }
  const auto change = event.as<events::FilesChanged>();
  if (!change || change->origin == events::Origin::undo) return;
  const auto owner = std::ranges::find(turns, change->turnId, &ListedTurn::id);
  std::set<std::string>& changed = (owner == turns.end() ? turns.back() : *owner).changed;
  for (const events::LoggedChange& file : change->files) changed.insert(file.path);
  // A move is logged under both names, and counts as one file.
  for (const events::LoggedChange& file : change->files) {
    if (!file.from) continue;
    const auto old = std::ranges::find(change->files, *file.from, &events::LoggedChange::path);
    if (old != change->files.end() && !old->after.exists) changed.erase(old->path);
  }
}

/// One session, reached through the protocol's own methods.
class ReviewedSession {
 public:
  explicit ReviewedSession(const ReviewOptions& options)
      : options_(options),
        chosen_(chooseSession(config::Paths::fromEnvironment(), options.session)),
        context_(Context::loadFor(chosen_.root)),
        host_(context_.paths, context_.settings, {context_.root}) {
    host_.takeWriteNotes([this](const std::string& message) {
      if (told_.insert(message).second) errors_.line(message, terminal::Style::yellow);
    });
    const auto summary = journal::readSummary(context_.paths.sessions() / chosen_.sessionId);
    if (summary && !summary->root.empty() && summary->root != chosen_.root) {
      throw Failure(
          Fault::invalidArguments,
          fmt::format("That session works in {}. Run this there.", summary->root.string()));
    }
    if (summary && summary->draft && !options.session) {
      errors_.line(fmt::format("The latest session is a draft: {} \"{}\"",
                               front::shortId(chosen_.sessionId), firstLine(summary->title, 60)),
                   terminal::Style::dim);
    }
  }

  int run(Task<int> work) { return async::run(async::finally(std::move(work), host_.shutdown())); }

  Task<int> listTurns() {
    const std::vector<ListedTurn> turns = co_await loadTurns();
    bool any = false;
    for (const ListedTurn& turn : turns) {
      if (turn.changed.empty()) continue;
      any = true;
      out_.line(fmt::format("{}  {}  {}", turn.id, countOfFiles(turn.changed.size()),
                            firstLine(turn.request, 60)));
    }
    if (!any) errors_.line("No turn of the session has changed a file.");
    co_return 0;
  }

  Task<int> diff() {
    const bool discarded = chosen_.draft && chosen_.draft->state == events::DraftState::discarded;
    if (chosen_.draft && !discarded && !options_.turn) co_return co_await diffOfDraft();
    if (const std::optional<int64_t> torn = tornSeq()) {
      errors_.line(fmt::format("The log's last record (seq {}) is torn or altered. It was left as "
                               "it is, and this shows the changes before it.",
                               *torn),
                   terminal::Style::yellow);
    } else if (!discarded) {
      // This has the changes of a running or an interrupted command logged.
      co_await host_.open(chosen_.sessionId);
      co_await ask("session/diff");
    }
    co_await chooseTurn();
    const review::History history = readHistory();
    const std::string turnId = params_["turnId"].text();
    const review::GitPatch patch =
        patchOf(options_.turn ? history.find(turnId, false) : &history.whole);
    out_.patch(patch.text);
    if (patch.text.empty()) {
      errors_.line(fmt::format("{} has no changes{}.", options_.turn ? "That turn" : "The session",
                               options_.path ? " there" : ""));
    }
    if (::isatty(STDOUT_FILENO) != 1) {
      for (const std::string& path : patch.leftOut)
        errors_.line("Only named, as a patch cannot hold it: " + path, terminal::Style::yellow);
    }
    const review::History::Track* uncertain =
        options_.turn ? history.find(turnId, true) : &history.wholeUncertain;
    if (uncertain == nullptr) co_return 0;
    for (const auto& [path, changes] : uncertain->changes) {
      if (review::NetChange::of(changes, store_))
        errors_.line("Left out, as it may not be the agent's: " + path, terminal::Style::yellow);
    }
    co_return 0;
  }

  /// `action` is "undo" or "redo".
  Task<int> change(std::string action) {
    const std::optional<int64_t> torn = tornSeq();
    co_await host_.open(chosen_.sessionId);
    if (torn) {
      errors_.line(fmt::format("The log's last record was torn or altered, and was moved to "
                               "{}/torn-{}.",
                               folder().string(), *torn),
                   terminal::Style::yellow);
    }
    co_await chooseTurn();
    const std::string method = "session/" + action;
    setPath();
    params_.set("merge", options_.merge).set("dryRun", true);
    Json result = co_await ask(method);
    if (result["files"].items().empty() && result["conflicts"].items().empty()) {
      if (!result.contains("turnId")) {
        errors_.line(fmt::format("There is nothing to {}.", action));
        co_return 0;
      }
      // No file changes, but the turn is marked as done with.
      params_.set("dryRun", options_.dryRun);
      co_await ask(method);
      errors_.line(action == "undo"
                       ? "Those changes are gone already. Another undo takes the turn before."
                       : "Those changes are back already.");
      co_return 0;
    }
    out_.patch(result["diff"].text());
    if (result.contains("message")) errors_.line(result["message"].text());
    if (options_.dryRun) co_return reportConflicts(result);
    if (!result["files"].items().empty() && !confirm(action)) co_return 1;
    if (!options_.confirmed)
      co_await front::requireAsPreviewed(host_, method, params_, result, std::stop_token());
    params_.set("dryRun", false);
    result = co_await ask(method);
    for (const Json& path : result["listed"].items())
      errors_.line((action == "undo" ? "Undone: " : "Redone: ") + drafts::onOneLine(path.text()));
    co_return reportConflicts(result);
  }

  Task<int> copy() {
    const Json result = co_await ask("session/fork");
    out_.line(result["sessionId"].text());
    co_return 0;
  }

 private:
  Task<std::vector<ListedTurn>> loadTurns() {
    std::vector<ListedTurn> turns;
    Json page = Json::object();
    page.set("sessionId", chosen_.sessionId).set("readOnly", true);
    for (bool more = true; more;) {
      const Json result = co_await front::request(host_, "session/load", page, std::stop_token());
      for (const Json& item : result["events"].items()) {
        addToTurns(turns, events::Event::fromJson(item["event"]));
        page.set("afterSeq", item["event"]["seq"]);
      }
      more = result["more"].boolean();
    }
    co_return turns;
  }

  Path folder() const { return context_.paths.sessions() / chosen_.sessionId; }

  /// The last record of the log, if opening the session would cut it off.
  std::optional<int64_t> tornSeq() const {
    journal::Log log(folder());
    log.catchUp();
    const std::optional<journal::Damage>& damage = log.progress().damage;
    return damage && damage->tornTail ? std::optional(damage->seq) : std::nullopt;
  }

  review::History readHistory() const {
    journal::Log log(folder());
    log.catchUp();
    const std::vector<std::string> types =
        events::typesOf<events::TurnStarted, events::FilesChanged, events::ReviewUndone,
                        events::SessionMoved>();
    review::History history;
    for (const journal::Line& line : log.linesAfter(0, types)) history.add(log.readEvent(line));
    return history;
  }

  review::GitPatch patchOf(const review::History::Track* track) {
    if (track == nullptr) return {};
    // Git takes a patch's names from the top of the repository, wherever it is run.
    const Path here = std::filesystem::current_path();
    review::PatchOptions wanted{.base = isWithin(chosen_.root, here) ? here : chosen_.root,
                                .readable = ::isatty(STDOUT_FILENO) == 1};
    if (const auto git = workspace::findGitLayout(chosen_.root)) wanted.base = git->workTree;
    if (options_.path) wanted.only = (here / *options_.path / "").lexically_normal().parent_path();
    return review::gitPatchOf(track->changes, store_, host_.roots(), wanted);
  }

  Task<> chooseTurn() {
    const std::optional<std::string> given = options_.turn;
    if (!given) co_return;
    std::vector<ListedTurn> turns = co_await loadTurns();
    const std::string start = given->starts_with("turn-") ? *given : "turn-" + *given;
    std::erase_if(turns, [&](const ListedTurn& turn) { return !turn.id.starts_with(start); });
    if (turns.size() != 1 || given->empty()) {
      throw Failure(Fault::invalidArguments,
                    fmt::format("\"{}\" does not name one turn of this session. `lockstep turns` "
                                "lists them.",
                                firstLine(*given, 80)));
    }
    params_.set("turnId", turns.front().id);
  }

  Task<Json> ask(std::string method) {
    params_.set("sessionId", chosen_.sessionId);
    return front::request(host_, std::move(method), params_, std::stop_token());
  }

  /// What a merge would still bring.
  Task<int> diffOfDraft() {
    co_await host_.open(chosen_.sessionId);
    setPath();
    const Json result = co_await ask("draft/diff");
    const auto diff = front::DraftDiff::of(result);
    out_.patch(diff.text);
    if (diff.paths.empty())
      errors_.line(fmt::format("The draft has nothing to merge{}.", options_.path ? " there" : ""));
    if (!diff.leftBehind.empty()) errors_.line(diff.leftBehind, terminal::Style::yellow);
    co_return 0;
  }

  void setPath() {
    if (options_.path)
      params_.set("path", std::filesystem::absolute(*options_.path).lexically_normal().string());
  }

  bool confirm(const std::string& action) {
    return options_.confirmed ||
           terminal::confirm(errors_, fmt::format("Go on with this {}?", action));
  }

  int reportConflicts(const Json& result) {
    for (const auto& [path, reason] : result["reasons"].members())
      errors_.line(drafts::onOneLine(fmt::format("Left as it is: {}: {}", path, reason.text())),
                   terminal::Style::red);
    return result["conflicts"].items().empty() ? 0 : 1;
  }

  const ReviewOptions& options_;
  ChosenSession chosen_;
  Context context_;
  api::Host host_;
  /// Only read, so it needs no limit.
  checkpoints::Store store_{context_.paths.checkpoints(), UINT64_MAX};
  Json params_ = Json::object();
  terminal::Terminal out_{stdout};
  terminal::Terminal errors_{stderr};
  std::set<std::string> told_;
};

}  // namespace

int runTurns(const ReviewOptions& options) {
  ReviewedSession session(options);
  return session.run(session.listTurns());
}

int runDiff(const ReviewOptions& options) {
  ReviewedSession session(options);
  return session.run(session.diff());
}

int runUndo(const ReviewOptions& options) {
  ReviewedSession session(options);
  return session.run(session.change("undo"));
}

int runRedo(const ReviewOptions& options) {
  ReviewedSession session(options);
  return session.run(session.change("redo"));
}

int runFork(const ReviewOptions& options) {
  ReviewedSession session(options);
  return session.run(session.copy());
}

}  // namespace lockstep::cli
