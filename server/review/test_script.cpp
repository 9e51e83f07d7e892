#include "server/review/test_script.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "base/files.hpp"
#include "base/text.hpp"

namespace lockstep::review {
namespace {

constexpr size_t longestJudgedScript = size_t{16} << 10;

std::string withPlainSubstitutions(std::string text, const std::vector<std::string>& ownCommands) {
  for (size_t at = text.find('$'); at != std::string::npos; at = text.find('$', at + 1)) {
    const bool runs = text.compare(at, 2, "$(") == 0;
    if (!runs && text.compare(at, 2, "${") != 0) continue;
    const size_t end = text.find_first_of("(){}'\"`\\#\n", at + 2);
    if (end == std::string::npos || text[end] != (runs ? ')' : '}')) continue;
    const auto isRunner = [&](const policy::SimpleCommand& command) {
      return suiteOf(command.words, ownCommands).has_value();
    };
    const std::string inner = text.substr(at + 2, end - at - 2);
    if (runs && std::ranges::any_of(policy::parseShell(inner).commands, isRunner)) continue;
    for (size_t index = at + 1; index <= end; ++index) {
      if (std::string_view("(){} \t|&;<>").find(text[index]) != std::string_view::npos)
        text[index] = '_';
    }
  }
  for (size_t at = 0; (at = text.find("|&", at)) != std::string::npos;) text[++at] = ' ';
  return text;
}

/// Moves `begin` past words such as `then`, and returns how many they are.
size_t skipKeywords(std::string_view text, const policy::SimpleCommand& command, size_t& begin) {
  constexpr auto keywords = std::to_array<std::string_view>(
      {"if", "then", "elif", "else", "while", "until", "do", "!", "{"});
  size_t count = 0;
  for (const std::string& word : command.words) {
    if (std::ranges::find(keywords, word) == keywords.end() ||
        !text.substr(begin).starts_with(word + " ")) {
      break;
    }
    begin = std::min(text.find_first_not_of(" \t", begin + word.size()), text.size());
    ++count;
  }
  return count;
}

/// Whether `parseShell` finds the very commands that a shell would.
bool isReadExactly(std::string_view text, const policy::Script& script) {
  for (const char* syntax : {"<<", "`", "${", "$'", "$[", "&>", "((", "[["}) {
    if (text.find(syntax) != std::string_view::npos) return false;
  }
  if (text.find("$(") != std::string_view::npos || text.ends_with('\\')) return false;
  // A subshell follows an operator or a keyword. An array, a function or a pattern does not.
  for (const policy::SimpleCommand& command : script.commands) {
    size_t begin = command.begin;
    if (trim(text.substr(command.end)).starts_with('(') &&
        text.find('\n', command.end) > text.find('(', command.end) &&
        skipKeywords(text, command, begin) < command.words.size()) {
      return false;
    }
    if (std::ranges::count(command.words, "case") > 0) return false;
  }
  return true;
}

}  // namespace

TestScript::TestScript(std::string_view text, const std::vector<std::string>& ownCommands)
    : text_(text) {
  if (text.size() > longestJudgedScript) return;
  plain_ = withPlainSubstitutions(std::string(text), ownCommands);
  script_ = policy::parseShell(plain_);
  // One for the script, and one for each subshell that is open.
  std::vector<Path> folders = {"."};
  size_t read = 0;
  for (size_t index = 0; index < script_.commands.size(); ++index) {
    const policy::SimpleCommand& command = script_.commands[index];
    for (; read < command.begin; ++read) {
      if (plain_[read] == '(') folders.push_back(Path(folders.back()));
      if (plain_[read] == ')' && folders.size() > 1) folders.pop_back();
    }
    read = command.end;
    size_t begin = command.begin;
    const auto skipped = static_cast<ptrdiff_t>(skipKeywords(plain_, command, begin));
    const std::vector<std::string> words(command.words.begin() + skipped, command.words.end());
    if (!words.empty() && (words[0] == "cd" || words[0] == "pushd")) folders.back() /= words.back();
    if (!words.empty() && words[0] == "popd") folders.back() /= "-";
    if (std::optional<Suite> suite = suiteOf(words, ownCommands)) {
      suite->folder = folders.back() / suite->folder;
      runners_.push_back({std::move(*suite), index, begin, command.end});
    }
  }
}

std::optional<std::string> TestScript::reportingTo(std::string_view fileName) const {
  if (runners_.empty() || (script_.flat && script_.commands.size() == 1) ||
      !isReadExactly(plain_, script_)) {
    return std::nullopt;
  }
  // All on the first line, so that the shell's messages keep their line numbers.
  std::string traced = fmt::format(
      R"(lockstep_report="$TMPDIR/{}"; )"
      R"(lockstep_ran() {{ echo "$1 $2" 2>/dev/null >>"$lockstep_report" || :; return "$2"; }}; )",
      fileName);
  size_t done = 0;
  for (const Runner& runner : runners_) {
    // `$!` must stay the runner's own process.
    if (script_.commands[runner.index].followedBy == "&") continue;
    // As a list, so that `set -e` ends the script only once the status has been reported.
    traced += fmt::format("{0}{{ {1} && lockstep_ran {2} 0 || lockstep_ran {2} $?; }}",
                          text_.substr(done, runner.begin - done),
                          text_.substr(runner.begin, runner.end - runner.begin), runner.begin);
    done = runner.end;
  }
  return traced.append(text_.substr(done));
}

std::vector<events::RunnerExit> TestScript::parseReport(std::string_view report) {
  const auto numberIn = [](std::string_view text) -> std::optional<int64_t> {
    uint16_t number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
    return number;
  };
  std::vector<events::RunnerExit> exits;
  for (const std::string_view line : split(report, '\n')) {
    const std::vector<std::string_view> fields = split(line, ' ');
    const std::optional<int64_t> at = numberIn(fields.front());
    const std::optional<int64_t> exitCode = numberIn(fields.back());
    if (fields.size() != 2 || !at || !exitCode) continue;
    const events::RunnerExit exit{*at, *exitCode};
    if (std::ranges::find(exits, exit) == exits.end()) exits.push_back(exit);
  }
  return exits;
}

}  // namespace lockstep::review
