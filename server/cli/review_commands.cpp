#include "server/cli/review_commands.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>

#include "base/async/loop.hpp"
#include "base/async/scope.hpp"
#include "base/failure.hpp"
#include "server/api/host.hpp"
#include "server/cli/session_choice.hpp"
#include "server/front/terminal/terminal.hpp"
#include "server/journal/catalog.hpp"

namespace lockstep::cli {

namespace {

/// One session, reached through the protocol's own methods.
class ReviewedSession {
 public:
  explicit ReviewedSession(const ReviewOptions& options)
      : options_(options),
        chosen_(chooseSession(config::Paths::fromEnvironment(), options.session)),
        context_(Context::loadFor(chosen_.root)),
        host_(context_.paths, context_.settings, {context_.root}) {
    const auto summary = journal::readSummary(context_.paths.sessions() / chosen_.sessionId);
    if (summary && !summary->root.empty() && summary->root != chosen_.root) {
      throw Failure(
          Fault::invalidArguments,
          fmt::format("That session works in {}. Run this there.", summary->root.string()));
    }
  }

  int run(Task<int> work) { return async::run(async::finally(std::move(work), host_.shutdown())); }

  Task<int> diff() {
    co_await host_.open(chosen_.sessionId);
    const Json result = co_await ask("session/diff");
    for (const Json& file : result["files"].items()) showDiff(file["diff"].text());
    if (result["files"].items().empty()) errors_.line("The session has no changes.");
    for (const Json& file : result["uncertain"].items()) {
      errors_.line("Left out, as it may not be the agent's: " + file["path"].text(),
                   terminal::Style::yellow);
    }
    co_return 0;
  }

  /// `action` is "undo" or "redo".
  Task<int> change(std::string action) {
    co_await host_.open(chosen_.sessionId);
    const std::string method = "session/" + action;
    if (options_.path)
      params_.set("path", std::filesystem::absolute(*options_.path).lexically_normal().string());
    params_.set("dryRun", true);
    Json result = co_await ask(method);
    if (result["files"].items().empty() && result["conflicts"].items().empty()) {
      errors_.line(fmt::format("There is nothing to {}.", action));
      co_return 0;
    }
    showDiff(result["diff"].text());
    if (options_.dryRun) co_return reportConflicts(result);
    if (!result["files"].items().empty() && !confirm(action)) co_return 1;
    params_.set("dryRun", false);
    result = co_await ask(method);
    for (const Json& path : result["listed"].items())
      errors_.line((action == "undo" ? "Undone: " : "Redone: ") + path.text());
    co_return reportConflicts(result);
  }

  Task<int> copy() {
    const Json result = co_await ask("session/fork");
    out_.line(result["sessionId"].text());
    co_return 0;
  }

 private:
  Task<Json> ask(std::string method) {
    params_.set("sessionId", chosen_.sessionId);
    const JsonReader params(params_);
    const api::Method call = host_.methods().at(method);
    co_return co_await call(params, std::stop_token());
  }

  /// A pipe gets the exact text, so that `patch` can apply it.
  void showDiff(const std::string& text) {
    if (::isatty(STDOUT_FILENO) == 1) {
      out_.diff(text);
    } else {
      std::fwrite(text.data(), 1, text.size(), stdout);
      std::fflush(stdout);
    }
  }

  bool confirm(const std::string& action) {
    if (options_.confirmed) return true;
    if (::isatty(STDIN_FILENO) != 1) {
      errors_.line("Nothing was changed, as there is no terminal to ask at. Add --yes.");
      return false;
    }
    errors_.write(fmt::format("Go on with this {}? [y/N] ", action), terminal::Style::yellow);
    const int answer = std::getchar();
    errors_.markLineEnded();
    return answer == 'y' || answer == 'Y';
  }

  int reportConflicts(const Json& result) {
    for (const auto& [path, reason] : result["reasons"].members())
      errors_.line(fmt::format("Left as it is: {}: {}", path, reason.text()), terminal::Style::red);
    return result["conflicts"].items().empty() ? 0 : 1;
  }

  const ReviewOptions& options_;
  ChosenSession chosen_;
  Context context_;
  api::Host host_;
  Json params_ = Json::object();
  terminal::Terminal out_{stdout};
  terminal::Terminal errors_{stderr};
};

}  // namespace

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
