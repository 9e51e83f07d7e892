#include "server/front/terminal/chat/slash_commands.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ctime>

#include "base/counts.hpp"
#include "base/text.hpp"
#include "server/front/drafts.hpp"
#include "server/front/terminal/chat/diff_lines.hpp"

namespace lockstep::terminal {
namespace {

constexpr std::string_view keyHelp =
    "Enter              Send; while it works, steer\n"
    "Ctrl-J, Alt-Enter  A new line; so does \\ before Enter\n"
    "Esc                Stop the turn\n"
    "@                  Attach a file, a folder or an image; Tab completes\n"
    "↑ ↓, Ctrl-R        Earlier prompts; search them\n"
    "Shift-Tab          The next mode\n"
    "Ctrl-C, Ctrl-D     Clear the prompt; leave";

/// For a time as the log writes it.
std::string ageOf(const std::string& time) {
  using namespace std::chrono;
  std::tm parts{};
  if (::strptime(time.c_str(), "%Y-%m-%dT%H:%M:%S", &parts) == nullptr) return time;
  const auto age = system_clock::now() - system_clock::from_time_t(::timegm(&parts));
  if (age < minutes(1)) return "just now";
  if (age < hours(1)) return fmt::format("{} min ago", age / minutes(1));
  return age < days(2) ? fmt::format("{} h ago", age / hours(1))
                       : fmt::format("{} days ago", age / days(1));
}

MenuItem sessionItem(const Json& listed, const std::string& current) {
  const std::string& id = listed["sessionId"].text();
  const std::string& state = listed["state"].text();
  std::string detail = front::shortId(id) + "  ";
  detail += state.empty() || state == "idle" ? ageOf(listed["updatedAt"].text()) : state;
  if (const auto draft = front::ListedSession::of(listed).draft)
    detail += ", " + front::kindOf(draft, false);
  if (id == current) {
    detail += ", shown";
  } else if (listed["held"].boolean()) {
    detail += ", elsewhere";
  }
  return {listed["title"].text().empty() ? "(no prompt yet)" : listed["title"].text(), detail};
}

}  // namespace

std::string_view SlashCommands::pathIn(std::string_view argument) {
  if (argument.starts_with('@')) argument.remove_prefix(1);
  const bool quoted = argument.size() > 1 && argument.starts_with('"') && argument.ends_with('"');
  return quoted ? argument.substr(1, argument.size() - 2) : argument;
}

Task<Picked> SlashCommands::chooseAfterWait(Menu menu, std::stop_token stop) {
  menu.unbidden = !display_.composer.text().empty();
  return display_.choose(std::move(menu), std::move(stop));
}

Task<bool> SlashCommands::offerMerge(const Json& paths, std::stop_token stop) {
  Menu menu{.heading = linesOf("These were reformatted after the change:", look::bold),
            .escape = "leave them"};
  for (const Json& path : paths.items()) menu.heading.emplace_back(path.text());
  menu.items = {{"Include them, and lose that formatting", "", "y"}, {"Leave them", "", "n"}};
  const Picked picked = co_await chooseAfterWait(menu, stop);
  co_return picked.index == 0U;
}

std::span<const SlashCommands::Command> SlashCommands::all() {
  static const std::vector<Command> commands = {
      {"/diff", "Show what this session has changed", &SlashCommands::diff},
      {"/undo", "Take back the last turn's changes, or one path's", &SlashCommands::undo},
      {"/redo", "Bring back what was last undone", &SlashCommands::redo},
      {"/rewind", "Go back to an earlier prompt, files and all", &SlashCommands::rewind},
      {"/mode", "Choose what needs approval", &SlashCommands::mode},
      {"/model", "Choose the model", &SlashCommands::model},
      {"/effort", "Choose how hard the model thinks", &SlashCommands::effort},
      {"/sessions", "Open another session", &SlashCommands::sessions},
      {"/new", "Start a new session", &SlashCommands::startNew},
      {"/fork", "Go on in a copy of this session", &SlashCommands::copy},
      {"/draft", "Start a prompt in a private draft, to merge later", &SlashCommands::startDraft,
       true},
      {"/drafts", "Open a draft or a sub-agent", &SlashCommands::drafts, true},
      {"/merge", "Bring this draft's changes into your files, or one path's", &SlashCommands::merge,
       true},
      {"/catchup", "Bring your changes into this draft, and resolve conflicts",
       &SlashCommands::catchUp, true},
      {"/discard", "Drop this draft", &SlashCommands::discard, true},
      {"/compact", "Summarise the conversation, to make room", &SlashCommands::compact},
      {"/output", "Show the last command's output", &SlashCommands::output},
      {"/help", "List the commands and keys", &SlashCommands::help},
      {"/quit", "Leave", &SlashCommands::quit}};
  return commands;
}

Task<> SlashCommands::loadTemplates(std::stop_token stop) {
  const Json result = co_await session_.request("prompt/list", stop);
  templates_.clear();
  for (const Json& one : result["prompts"].items())
    templates_.push_back({"/" + one["name"].text(), one["description"].text()});
}

std::vector<Completion> SlashCommands::complete(std::string_view word) const {
  std::vector<MenuItem> items;
  for (const Command& command : all()) {
    if (!command.yields || std::ranges::count(templates_, command.name, &MenuItem::label) == 0)
      items.push_back({std::string(command.name), std::string(command.description)});
  }
  items.insert(items.end(), templates_.begin(), templates_.end());
  std::vector<Completion> found;
  for (const MenuItem& item : items) {
    if (item.label.starts_with(word))
      found.insert(item.label == word ? found.begin() : found.end(), {item, item.label});
  }
  return found;
}

Task<> SlashCommands::submit(std::string text, std::stop_token stop) {
  std::string name = text.substr(0, text.find_first_of(" \t\n"));
  const std::string argument(trim(std::string_view(text).substr(name.size())));
  if (name == "/exit") name = "/quit";
  for (const Command& command : all()) {
    if (command.name != name) continue;
    if (command.yields) co_await loadTemplates(stop);
    if (!command.yields || std::ranges::count(templates_, name, &MenuItem::label) == 0)
      co_return co_await (this->*command.run)(argument, stop);
  }
  // A prompt may well start with a path, such as /etc/hosts.
  if (name.starts_with('/') && name.find_first_of("/.", 1) == std::string::npos) {
    co_await loadTemplates(stop);
    if (std::ranges::count(templates_, name, &MenuItem::label) == 0) {
      throw Failure(Fault::notFound,
                    fmt::format("There is no command or template {}. /help lists them. To send it "
                                "as it is, put a space before it.",
                                firstLine(name, 80)));
    }
  }
  rewoundTo_.clear();
  co_await session_.prompt(std::move(text), stop);
}

void SlashCommands::requireSession() const {
  if (session_.id().empty())
    throw Failure(Fault::notFound, "This session has no prompt yet. /sessions opens another.");
}

Task<> SlashCommands::setOption(std::string option, std::string value, std::vector<MenuItem> items,
                                std::string current, std::stop_token stop) {
  if (value.empty()) {
    Menu menu{.heading = linesOf("Choose the " + option, look::bold),
              .items = std::move(items),
              .typing = Menu::Typing::filter};
    for (size_t at = 0; at < menu.items.size(); ++at) {
      if (menu.items[at].label == current) menu.selected = at;
    }
    const Picked picked = co_await display_.choose(menu, stop);
    if (!picked.index) co_return;
    value = menu.items[*picked.index].label;
  } else if (!items.empty() && std::ranges::count(items, value, &MenuItem::label) == 0) {
    std::vector<std::string> labels(items.size());
    std::ranges::transform(items, labels.begin(), &MenuItem::label);
    throw Failure(Fault::invalidArguments,
                  fmt::format("The {} is one of {}.", option, join(labels, ", ")));
  }
  const Json options = Json::object().set(option, value);
  co_await session_.configure(options, stop);
  display_.transcript.say(fmt::format("The {} is now {}.", option, value));
}

Task<> SlashCommands::model(Argument name, std::stop_token stop) {
  std::vector<MenuItem> items;
  if (name.empty()) {
    const Json listed = co_await session_.request("model/list", stop);
    for (const Json& one : listed["models"].items()) items.push_back({one["id"].text()});
    for (const Json& error : listed["errors"].items()) display_.transcript.say(error.text());
    if (items.empty()) {
      throw Failure(Fault::notFound,
                    "No provider lists a model. Name one, as in /model PROVIDER/MODEL.");
    }
  }
  const std::string current = display_.status.options.model.value_or("");
  co_await setOption("model", name, std::move(items), current, stop);
}

Task<> SlashCommands::mode(Argument name, std::stop_token stop) {
  return setOption("mode", name,
                   {{"auto", "Edits and sandboxed commands run without asking"},
                    {"ask", "Asks before each edit and command"},
                    {"plan", "Only reads, and changes nothing"}},
                   std::string(config::modeName(display_.status.options.mode)), std::move(stop));
}

Task<> SlashCommands::nextMode(std::stop_token stop) {
  const std::vector<std::string>& names = config::modeNames();
  const size_t next = (static_cast<size_t>(display_.status.options.mode) + 1) % names.size();
  return session_.configure(Json::object().set("mode", names[next]), std::move(stop));
}

Task<> SlashCommands::effort(Argument name, std::stop_token stop) {
  std::vector<MenuItem> items;
  for (const std::string& one : config::namesOf(config::Effort())) items.push_back({one});
  const config::Effort current = display_.status.options.effort.value_or(config::Effort::medium);
  return setOption("effort", name, std::move(items), std::string(events::nameOf(current)),
                   std::move(stop));
}

Task<> SlashCommands::sessions(Argument prefix, std::stop_token stop) {
  const Json result = co_await session_.request("session/list", stop);
  Menu menu{.heading = linesOf("Open a session", look::bold), .typing = Menu::Typing::filter};
  std::vector<std::string> ids;
  for (const Json& listed : result["sessions"].items()) {
    if (listed.contains("kind") || !listed["sessionId"].text().starts_with(prefix)) continue;
    if (front::ListedSession::of(listed).isDraft(events::DraftState::discarded)) continue;
    ids.push_back(listed["sessionId"].text());
    menu.items.push_back(sessionItem(listed, session_.id()));
  }
  if (ids.empty()) {
    throw Failure(Fault::notFound, prefix.empty() ? "This project has no sessions yet."
                                                  : "No session's id begins so.");
  }
  Picked picked{.index = 0};
  if (prefix.empty() || ids.size() > 1) picked = co_await display_.choose(menu, stop);
  if (!picked.index || ids[*picked.index] == session_.id()) co_return;
  display_.transcript.say("── " + menu.items[*picked.index].label + " ──");
  co_await session_.open(ids[*picked.index], false, stop);
}

Task<> SlashCommands::startNew(Argument /*none*/, std::stop_token /*stop*/) {
  session_.startNew();
  display_.transcript.say("── New session ──");
  co_return;
}

Task<> SlashCommands::copy(Argument /*none*/, std::stop_token stop) {
  requireSession();
  const Json result = co_await session_.request("session/fork", stop);
  co_await session_.open(result["sessionId"].text(), true, stop);
  display_.transcript.say(fmt::format("This is now a copy, session {}. /sessions has the original.",
                                      front::shortId(session_.id())));
}

Task<> SlashCommands::compact(Argument /*none*/, std::stop_token stop) {
  requireSession();
  co_await session_.request("session/compact", stop);
}

Task<> SlashCommands::diff(Argument path, std::stop_token stop) {
  requireSession();
  if (session_.isDraft()) co_return co_await diffOfDraft(path, stop);
  const Json result = co_await session_.request("session/diff", stop);
  bool any = false;
  const Path& root = session_.root();
  const Path only = (root / pathIn(path) / "").lexically_normal().parent_path();
  for (const Json& file : result["files"].items()) {
    if (!path.empty() && !isWithin(root / file["path"].text(), only)) continue;
    any = true;
    display_.transcript.print(diffLines(file["diff"].text()));
  }
  if (!any)
    display_.transcript.say(path.empty() ? "The session has no changes." : "No changes there.");
  for (const Json& file : result["uncertain"].items())
    display_.transcript.say("Left out, as it may not be the agent's: " + file["path"].text());
}

Task<bool> SlashCommands::confirm(const Json& preview, std::string action, std::stop_token stop) {
  display_.transcript.print(diffLines(preview["diff"].text()));
  const size_t count = preview[preview.contains("listed") ? "listed" : "files"].items().size();
  Menu menu{.heading = linesOf(
                fmt::format("Go on with this {}? It changes {}.", action, countOfFiles(count)),
                look::bold)};
  if (preview.contains("message"))
    append(menu.heading, linesOf(preview["message"].text(), look::plain));
  for (const auto& [path, reason] : preview["reasons"].members())
    menu.heading.emplace_back(fmt::format("Left as it is: {}: {}", path, reason.text()), look::red);
  menu.items = {{"Yes", "", "y"}, {"No", "", "n"}};
  const Picked picked = co_await chooseAfterWait(menu, stop);
  const bool agreed = picked.index == 0U;
  if (!agreed) display_.transcript.say("Nothing was changed.");
  co_return agreed;
}

Task<> SlashCommands::requireUnchanged(std::string method, const Json& params, const Json& preview,
                                       std::stop_token stop) {
  Json named = params;
  if (!named.contains("sessionId")) named.set("sessionId", session_.id());
  return front::requireAsPreviewed(session_.host(), std::move(method), std::move(named), preview,
                                   std::move(stop));
}

Task<bool> SlashCommands::change(std::string action, Json params, std::stop_token stop) {
  requireSession();
  const std::string method = "session/" + action;
  params.set("dryRun", true);
  Json preview = co_await session_.request(method, params, stop);
  if (!preview["mergeable"].items().empty()) {
    const bool merges = co_await offerMerge(preview["mergeable"], stop);
    if (merges) {
      params.set("merge", true);
      preview = co_await session_.request(method, params, stop);
    }
  }
  if (!preview["files"].items().empty() || !preview["conflicts"].items().empty()) {
    const bool agreed = co_await confirm(preview, action, stop);
    if (!agreed) co_return false;
    co_await requireUnchanged(method, params, preview, stop);
  } else if (preview.contains("turnId")) {
    display_.transcript.say(
        action == "undo" ? "Those changes are gone already. Another /undo takes the turn before."
                         : "Those changes are back already.");
  } else {
    display_.transcript.say(fmt::format("There is nothing to {}.", action));
    co_return false;
  }
  params.set("dryRun", false);
  co_await session_.request(method, params, stop);
  co_return true;
}

Task<> SlashCommands::undo(Argument path, std::stop_token stop) {
  Json params = Json::object();
  if (!path.empty()) params.set("path", pathIn(path));
  co_await change("undo", params, stop);
}

Task<> SlashCommands::redo(Argument path, std::stop_token stop) {
  Json params = Json::object();
  if (!path.empty()) params.set("path", pathIn(path));
  const bool ofRewind = path.empty() && !rewoundTo_.empty() && rewoundTo_ == session_.id();
  if (ofRewind) params.set("sessionId", rewoundFrom_);
  const bool done = co_await change("redo", params, stop);
  if (!ofRewind || !done) co_return;
  rewoundTo_.clear();
  co_await session_.open(rewoundFrom_, true, stop);
  display_.transcript.say("The rewind is taken back. This is the original session again.");
}

Task<> SlashCommands::rewind(Argument /*none*/, std::stop_token stop) {
  requireSession();
  const Json listed = co_await session_.request("session/prompts", stop);
  Json::Array prompts = listed["prompts"].items();
  std::ranges::reverse(prompts);
  Menu menu{.heading = linesOf("Go back to just before which prompt?", look::bold),
            .typing = Menu::Typing::filter};
  for (const Json& prompt : prompts) {
    const int64_t files = prompt["files"].integer();
    std::string detail = ageOf(prompt["time"].text());
    if (files > 0) detail += ", " + countOfFiles(static_cast<size_t>(files));
    menu.items.push_back({firstLine(prompt["text"].text(), 400), detail});
  }
  const Picked picked = co_await display_.choose(menu, stop);
  if (!picked.index) co_return;

  Json params = Json::object().set("turnId", prompts[*picked.index]["turnId"]).set("dryRun", true);
  const Json preview = co_await session_.request("session/rewind", params, stop);
  const bool agreed = co_await confirm(preview, "rewind", stop);
  if (!agreed) co_return;
  co_await requireUnchanged("session/rewind", params, preview, stop);
  params.set("dryRun", false);
  const Json result = co_await session_.request("session/rewind", params, stop);
  rewoundFrom_ = session_.id();
  rewoundTo_ = result["sessionId"].text();
  co_await session_.open(rewoundTo_, true, stop);
  display_.transcript.say(result["files"].items().empty()
                              ? "Rewound, in a copy of the session. /sessions has the original."
                              : "Rewound, in a copy of the session. /redo takes that back.");
  if (!display_.composer.text().empty()) co_return;
  display_.composer.set(result["prompt"]["text"].text());
  session_.attachments = result["prompt"]["context"];
  for (const Json& item : session_.attachments.items()) {
    const std::string& name = item[item.contains("uri") ? "uri" : "name"].text();
    display_.transcript.say(fmt::format("Attached again, until Ctrl-C clears the prompt: {}",
                                        name.empty() ? "an image" : name));
  }
}

Task<> SlashCommands::output(Argument /*none*/, std::stop_token /*stop*/) {
  const std::string& text = display_.transcript.lastOutput();
  Lines lines = linesOf(text.empty() ? "No command has printed anything." : text, look::plain);
  for (Line& line : lines) line.keepWhole();
  display_.transcript.print(std::move(lines));
  co_return;
}

Task<> SlashCommands::help(Argument /*none*/, std::stop_token stop) {
  constexpr size_t indent = 19;
  co_await loadTemplates(stop);
  Lines lines;
  for (const Completion& one : complete("/")) {
    Line line = Line(one.item.label + " ", look::cyan).padTo(indent).add(one.item.detail);
    lines.push_back(line.hang(Line().padTo(indent)));
  }
  display_.transcript.print(std::move(lines));
  display_.transcript.say(keyHelp, look::plain);
}

Task<> SlashCommands::quit(Argument /*none*/, std::stop_token /*stop*/) {
  quit_();
  co_return;
}

}  // namespace lockstep::terminal
