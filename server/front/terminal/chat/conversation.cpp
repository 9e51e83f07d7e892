#include "server/front/terminal/chat/conversation.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <set>

#include "base/async/scope.hpp"
#include "base/async/stream.hpp"
#include "base/scope_exit.hpp"
#include "server/front/drafts.hpp"
#include "server/front/root_names.hpp"
#include "server/front/terminal/chat/draft_news.hpp"
#include "server/front/terminal/chat/slash_commands.hpp"
#include "server/front/terminal/terminal.hpp"

namespace lockstep::terminal {
namespace {

/// How long an escape waits to see whether it starts an arrow key or the like.
constexpr std::chrono::milliseconds escapeTime{40};
constexpr int exitBySignal = 128;

Fd requireKeyboard() {
  Fd keyboard = openKeyboard();
  if (!keyboard) throwSystemError("Cannot open the terminal");
  return keyboard;
}

/// Reads the keyboard and the signals, and hands each to the part that it is for.
class Conversation {
 public:
  Conversation(const config::Paths& paths, const config::Settings& settings, const Path& root)
      : paths_(paths), host_(paths, settings, front::namesOfRoot(root)) {}

  Task<int> main(const RunOptions& options) {
    const async::SignalWatch signals(signals_, [this](int signal) { onSignal(signal); });
    const int code = co_await async::finally(converse(options), shutdown());
    if (!session_.id().empty()) {
      display_.transcript.say("To go on: lockstep --resume " + front::shortId(session_.id()));
    }
    display_.draw();
    co_return code;
  }

 private:
  Task<int> converse(const RunOptions& options) {
    const std::stop_token stop = ending_.get_token();
    greet();
    session_.allows = options.allows;
    session_.startNew();
    if (options.resume) co_await session_.open(*options.resume, false, stop);
    Json chosen = Json::object().setIfPresent("model", options.model);
    if (options.mode) chosen.set("mode", config::modeName(*options.mode));
    if (options.effort) chosen.set("effort", events::nameOf(*options.effort));
    if (!chosen.members().empty()) co_await session_.configure(chosen, stop);
    display_.start();
    spawn(loadHistory());
    tasks_.spawn(readKeys(stop));
    spawn(checkSandbox(stop));
    spawn(commands_.loadTemplates(stop));
    co_return co_await exitCode_.take();
  }

  Task<> shutdown() {
    ending_.request_stop();
    command_.request_stop();
    session_.stopAsking();
    escape_.cancel();
    display_.stop();
    co_await host_.shutdown();
    session_.stopAsking();
    co_await tasks_.join();
  }

  void greet() {
    const Path& root = host_.root();
    const Path shown = root != paths_.home && isWithin(root, paths_.home)
                           ? "~" / root.lexically_relative(paths_.home)
                           : root;
    display_.transcript.print({Line("Lockstep", look::bold)
                                   .add(" " LOCKSTEP_VERSION " in ", look::dim)
                                   .add(shown.native())
                                   .add(" · /help lists the keys", look::dim)});
  }

  Task<> loadHistory() {
    display_.composer.history().load(paths_.workspaceState(host_.root()) / "history.jsonl");
    co_return;
  }

  Task<> checkSandbox(std::stop_token stop) {
    const Json result = co_await session_.request("sandbox/status", stop);
    const auto sandbox = events::decode<events::SandboxStatus>(result);
    display_.status.sandbox = sandbox;
    if (!sandbox.available) {
      display_.transcript.print(
          linesOf(fmt::format("Commands cannot run. {} {}", sandbox.reason, sandbox.fix),
                  look::plain, Line("! ", look::bold | look::yellow)));
    }
  }

  /// A failure is shown, and the conversation goes on.
  void spawn(Task<> task) { tasks_.spawn(reporting(std::move(task))); }

  Task<> reporting(Task<> task) {
    try {
      co_await task;
    } catch (const std::exception& error) {
      if (events::Error::of(error).code != faultName(Fault::cancelled))
        display_.transcript.print(linesOf(error.what(), look::red, Line("✗ ", look::red)));
    }
    display_.refresh();
  }

  void onSignal(int signal) {
    const bool ending = ending_.stop_requested();
    if (signal == SIGWINCH) {
      display_.refresh();
    } else if (signal == SIGTSTP) {
      if (!ending) suspend();
    } else if (signal == SIGCONT) {
      if (!ending) display_.start();
    } else if (ending && signal != SIGHUP) {
      display_.stop();
      // The commands die with this process, and the log is mended when it is next opened.
      std::_Exit(exitBySignal + signal);
    } else {
      exitCode_.set(exitBySignal + signal);
      // It may still be waiting for the window that holds the session.
      ending_.request_stop();
    }
  }

  void suspend() {
    display_.stop();
    suspendJob();
    display_.start();
  }

  Task<> readKeys(std::stop_token stop) {
    std::array<char, 16384> bytes{};
    try {
      while (const size_t count = co_await keyboard_.readSome(bytes, stop)) {
        escape_.cancel();
        const std::vector<Key> keys = parser_.feed({bytes.data(), count});
        for (const Key& key : keys) {
          // What the key set going, such as the next menu, must be there for the key after it.
          if (press(key)) co_await async::yield();
          async::throwIfCancelled(stop);
        }
        if (parser_.undecided()) escape_.start(escapeTime, [this] { pressEscape(); });
        display_.draw();
      }
      exitCode_.set(exitBySignal + SIGHUP);
    } catch (const Failure&) {
      // The terminal has gone, or else the code is set already.
      exitCode_.set(exitBySignal + SIGHUP);
    }
  }

  void pressEscape() {
    for (const Key& key : parser_.giveUp()) press(key);
    display_.refresh();
  }

  /// False if it only edited the prompt.
  bool press(const Key& key) {
    const bool warned = !std::exchange(display_.remark, {}).empty() && lastKey_ == key.name;
    lastKey_ = key.name;
    if (key.name == "ctrl-z") {
      suspend();
    } else if (key.name == "ctrl-l") {
      display_.clear();
    } else if (!display_.pressInMenu(key)) {
      switch (display_.composer.press(key)) {
        case Composer::Outcome::handled: offerCompletions(); return false;
        case Composer::Outcome::submitted: spawn(submit(display_.composer.take())); break;
        case Composer::Outcome::ignored: pressOther(key.name, warned); break;
      }
    }
    return true;
  }

  /// `warned` means that this key was just pressed, and the remark asked for it again.
  void pressOther(const std::string& name, bool warned) {
    const bool busy = display_.status.busySince || display_.loading;
    const bool empty = display_.composer.text().empty();
    if (name == "ctrl-c" && !empty) {
      display_.composer.take();
      session_.attachments = {};
    } else if ((name == "ctrl-c" && warned) || (name == "ctrl-d" && empty && (warned || !busy))) {
      exitCode_.set(0);
    } else if (name == "ctrl-d" && empty) {
      display_.remark = "It is still working. Ctrl-D again to leave";
    } else if (name == "escape" || name == "ctrl-c") {
      std::exchange(command_, {}).request_stop();
      if (busy) spawn(session_.cancel());
      if (name == "ctrl-c") display_.remark = "Ctrl-C again to leave";
    } else if (name == "shift-tab") {
      spawn(commands_.nextMode(ending_.get_token()));
    } else if (name == "ctrl-r") {
      spawn(searchHistory());
    } else if (name == "paste-too-long" || name == "paste" || name == "text") {
      display_.remark =
          "A prompt can have 1 MiB at most. Save that to a file, and attach it with @";
    }
  }

  Task<> submit(std::string text) {
    spawn(remember(text));
    const std::stop_token stop = command_.get_token();
    try {
      const async::Mutex::Guard alone = co_await submitting_.lock(stop);
      display_.loading = true;
      const ScopeExit done([this] { display_.loading = false; });
      co_await commands_.submit(text, stop);
    } catch (const Failure&) {
      if (!text.starts_with('/') && display_.composer.text().empty()) display_.composer.set(text);
      throw;
    }
  }

  Task<> remember(Json text) {
    History& history = display_.composer.history();
    if (!history.add(text.text())) co_return;
    const std::stop_token stop = ending_.get_token();
    const async::Mutex::Guard inOrder = co_await remembering_.lock(stop);
    co_await host_.learnSecrets(stop);
    async::throwIfCancelled(stop);
    host_.redact(text);
    history.store(text.text());
  }

  Task<> searchHistory() {
    const std::vector<std::string>& all = display_.composer.history().entries();
    Menu menu{.heading = linesOf("Earlier prompts", look::bold), .typing = Menu::Typing::filter};
    std::set<std::string_view> seen;
    for (auto entry = all.rbegin(); entry != all.rend(); ++entry) {
      if (seen.insert(*entry).second) menu.items.push_back({*entry});
    }
    const Picked picked = co_await display_.choose(menu, ending_.get_token());
    if (picked.index) display_.composer.set(menu.items[*picked.index].label);
  }

  void offerCompletions() {
    if (!display_.composer.wantsCompletions()) return;
    const std::string word = display_.composer.word();
    if (word.starts_with('/')) {
      display_.composer.offer(word, commands_.complete(word));
    } else if (!completing_) {
      spawn(completeMentions());
    }
  }

  /// One request at a time, each for the word as it is by then.
  Task<> completeMentions() {
    constexpr int mostCompletions = 50;
    completing_ = true;
    const ScopeExit done([this] { completing_ = false; });
    Composer& composer = display_.composer;
    while (composer.wantsCompletions() && composer.word().starts_with('@')) {
      const std::string word = composer.word();
      const Json params = Json::object().set("query", word.substr(1)).set("limit", mostCompletions);
      const Json result =
          co_await session_.request("context/complete", params, ending_.get_token());
      std::vector<Completion> completions;
      for (const Json& item : result["items"].items()) {
        const std::string& text = item["insertText"].text();
        completions.push_back(
            {{item["label"].text(), item["detail"].text()}, text, text.ends_with('/')});
      }
      composer.offer(word, std::move(completions));
      display_.refresh();
    }
  }

  const std::vector<int> signals_ = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGWINCH, SIGTSTP, SIGCONT};
  config::Paths paths_;
  async::Stream keyboard_{requireKeyboard()};
  KeyParser parser_;
  async::Timer escape_;
  std::string lastKey_;
  Display display_;
  api::Host host_;
  async::TaskGroup tasks_;
  ShownSession session_{host_, display_, tasks_};
  DraftNews draftNews_{session_, display_};
  async::Deferred<int> exitCode_;
  SlashCommands commands_{session_, display_, [this] { exitCode_.set(0); }};
  async::Mutex submitting_;
  async::Mutex remembering_;
  /// Stops what has been submitted and is not done yet.
  std::stop_source command_;
  std::stop_source ending_;
  bool completing_ = false;
};

}  // namespace

bool canConverse() {
  return ::isatty(STDIN_FILENO) == 1 && ::isatty(STDOUT_FILENO) == 1 &&
         environmentVariable("TERM") != "dumb";
}

int runConversation(const config::Paths& paths, const config::Settings& settings, const Path& root,
                    const RunOptions& options) {
  Conversation conversation(paths, settings, root);
  return async::run(conversation.main(options));
}

}  // namespace lockstep::terminal
