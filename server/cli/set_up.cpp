#include "server/cli/set_up.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <charconv>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "base/url.hpp"
#include "server/cli/login.hpp"
#include "server/config/load.hpp"
#include "server/front/terminal/terminal.hpp"
#include "server/model/set_up.hpp"

namespace lockstep::cli {
namespace {

using SetUpStep = model::SetUp::Step;
using SetUpOption = model::SetUp::Option;

std::string typedLine(terminal::Terminal& out, const std::string& prompt, bool secret) {
  constexpr size_t longestLine = size_t{32} << 10;
  std::string line;
  if (secret && ::isatty(STDIN_FILENO) == 1) {
    line = async::run(readUnseenLine("Paste it (it will not show): "));
  } else {
    out.write(prompt);
    for (int byte = 0; byte != '\n' && line.size() < longestLine && (byte = std::getchar()) != EOF;)
      line += static_cast<char>(byte);
    if (::isatty(STDIN_FILENO) == 1 && line.ends_with('\n')) out.markLineEnded();
    out.endLine();
  }
  if (line.size() >= longestLine)
    throw Failure(Fault::tooLarge, "An answer can have 32 KiB at most, so no model was set.");
  if (line.empty()) throw Failure(Fault::invalidArguments, "The input ended, so no model was set.");
  return std::string(trim(line));
}

/// By its number, or by a part of its name, which narrows a long list. A URL is passed on as it is.
std::string chosenOption(terminal::Terminal& out, const std::vector<SetUpOption>& all) {
  constexpr size_t mostShown = 20;
  std::vector<SetUpOption> options = all;
  while (true) {
    const size_t shown = std::min(options.size(), mostShown);
    size_t width = 0;
    for (size_t at = 0; at < shown; ++at) width = std::max(width, options[at].label.size());
    for (size_t at = 0; at < shown; ++at) {
      out.write(fmt::format("{:>4}  {:<{}}  ", at + 1, options[at].label, width));
      out.write(options[at].detail + "\n", terminal::Style::dim);
    }
    if (shown < options.size())
      out.line(fmt::format("      and {} more; type part of a name", options.size() - shown));
    std::string typed = typedLine(out, "Number or name [1]: ", false);
    if (Url::parse(typed).isHttp()) return typed;
    size_t number = 1;
    const char* end = typed.data() + typed.size();
    if ((typed.empty() || std::from_chars(typed.data(), end, number).ptr == end) && number >= 1 &&
        number <= shown) {
      return options[number - 1].value;
    }
    options.clear();
    for (const SetUpOption& option : all) {
      if (option.label == typed) return option.value;
      if (asciiLower(option.label).find(asciiLower(typed)) != std::string::npos)
        options.push_back(option);
    }
    if (options.size() == 1) return options.front().value;
    if (!options.empty()) continue;
    out.line("Nothing has that in its name.", terminal::Style::yellow);
    // The last choice is always the way to give what is not listed.
    options = all;
    if (all.size() > mostShown) options.insert(options.begin(), all.back());
    if (all.size() > mostShown) options.pop_back();
  }
}

std::string answerTo(terminal::Terminal& out, const SetUpStep& step) {
  out.line(step.title, terminal::Style::bold);
  if (!step.hint.empty()) out.line(step.hint);
  if (!step.options.empty()) return chosenOption(out, step.options);
  const std::string prompt = step.suggestion.empty() ? "> " : fmt::format("[{}] ", step.suggestion);
  return typedLine(out, prompt, step.secret);
}

}  // namespace

void setUpModel(const config::Paths& paths) {
  // A project's providers must not end up in the settings of all projects.
  config::Settings settings = config::loadSettings(paths, {});
  std::vector<Path> untrusted = settings.sandbox.write;
  const Path here = std::filesystem::current_path();
  if (!isWithin(paths.home, here)) untrusted.push_back(here);
  model::SetUp setUp(paths, std::move(settings), untrusted);

  terminal::Terminal out(stdout);
  SetUpStep step = async::run(setUp.start({}));
  while (!step.model) {
    step = async::run(setUp.answer(answerTo(out, step), {}));
    out.write("\n");
  }
  out.line(step.title, terminal::Style::green);
}

int runSetUp(const config::Paths& paths) {
  setUpModel(paths);
  terminal::Terminal(stdout).line(
      "Check it with `lockstep doctor --live`, or begin: lockstep run \"Explain this project\"");
  return 0;
}

}  // namespace lockstep::cli
