#include "server/review/test_script.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <span>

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

bool holdsAnyOf(std::string_view text, std::initializer_list<std::string_view> pieces) {
  return std::ranges::any_of(
      pieces, [&](std::string_view piece) { return text.find(piece) != std::string_view::npos; });
}

bool isAnyWordOf(std::string_view word, std::string_view list) {
  return std::ranges::count(split(list, ' '), word) > 0;
}

/// The words from the program's name on.
std::span<const std::string> programWords(const policy::SimpleCommand& command) {
  const auto isPrefix = [](const std::string& word) {
    return word.find('=') != std::string::npos ||
           isAnyWordOf(word, "if then elif else while until do ! { builtin command time");
  };
  return {std::ranges::find_if_not(command.words, isPrefix), command.words.end()};
}

/// Whether the command looks at the shell or its processes, or sets it up in a way that would show
/// or upset the reporting.
bool wouldNoticeReporting(const policy::SimpleCommand& command) {
  const auto matchesProcesses = [](const std::string& word) {
    return word.ends_with("pkill") || word.ends_with("pgrep");
  };
  const auto isHarmlessOption = [](const std::string& word) {
    return word.find_first_not_of("-+aeuxo") == std::string::npos ||
           isAnyWordOf(word, "pipefail errexit nounset xtrace");
  };
  const std::span<const std::string> words = programWords(command);
  if (words.empty()) return false;
  if (words[0] == "set")
    return words.size() == 1 || !std::ranges::all_of(words.subspan(1), isHarmlessOption);
  return std::ranges::any_of(words, matchesProcesses) ||
         isAnyWordOf(words[0],
                     "alias compgen coproc declare enable function jobs ps trap typeset ulimit");
}

/// Whether only `&&` joins its commands. Bash hands its process over to the last of those, but not
/// if a `;` comes before them.
bool isOneChain(std::string_view text, const policy::Script& script) {
  size_t after = 0;
  for (const policy::SimpleCommand& command : script.commands) {
    if (trim(text.substr(after, command.begin - after)) != (after == 0 ? "" : "&&")) return false;
    after = command.end;
  }
  return script.flat && trim(text.substr(after)).empty();
}

/// Whether the runner means the same inside braces and before `&&`.
bool canBeGrouped(std::string_view script, std::string_view runner,
                  const policy::SimpleCommand& command) {
  // `time` covers a whole pipeline, and `|&` overrides the runner's own redirections.
  if (runner.starts_with("time") && !runner.starts_with("timeout") && holdsAnyOf(script, {"|"}))
    return false;
  if (holdsAnyOf(script, {"|&"}) && holdsAnyOf(runner, {">"})) return false;
  // `testCommands` may name anything. Before `&&`, a sourced script would lose its `set -e`.
  const std::span<const std::string> words = programWords(command);
  return !words.empty() && !isAnyWordOf(words[0], ". source eval for in select done fi }");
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
  if (holdsAnyOf(text_, {"$_", "${_", "$!", "${!", "BASH", "$${", "\\${", "\\$("}) ||
      std::ranges::any_of(script_.commands, wouldNoticeReporting)) {
    return std::nullopt;
  }
  // All on the first line, so that the shell's messages keep their line numbers.
  std::string traced = fmt::format(
      R"(lockstep_report="$TMPDIR/{0}"{1} )"
      R"(lockstep_ran() {{ echo "$1 ${{3-$2}}" >>"$lockstep_report" || :; return "$2"; }}{1} )",
      fileName, isOneChain(text_, script_) ? " &&" : ";");
  size_t done = 0;
  for (const Runner& runner : runners_) {
    const policy::SimpleCommand& command = script_.commands[runner.index];
    if (command.followedBy == "&") continue;
    const std::string_view own = text_.substr(runner.begin, runner.end - runner.begin);
    if (!canBeGrouped(text_, own, command)) return std::nullopt;
    // With no error output, so that `set -x` does not show it.
    const auto report = [&](std::string_view status) {
      return fmt::format("{{ lockstep_ran {} {}; }} 2>/dev/null", runner.begin, status);
    };
    const size_t after = runner.index == 0 ? 0 : script_.commands[runner.index - 1].end;
    const std::string_view joint = trim(text_.substr(after, runner.begin - after));
    traced += text_.substr(done, runner.begin - done);
    if (script_.flat && trim(text_.substr(runner.end)).empty() &&
        (joint.empty() || joint == ";" || joint == "&&") &&
        !holdsAnyOf(own, {"$?", "${?", "PIPESTATUS"})) {
      // It stays last, so the shell still hands its process over to it, signals and all.
      traced += fmt::format("{}{} {}", report(fmt::format("0 {}", endsTheScript)),
                            joint == "&&" ? " &&" : ";", own);
    } else {
      // As a list, so that `set -e` ends the script only once the status has been reported.
      traced += fmt::format("{{ {} && {} || {}; }}", own, report("0"), report("$?"));
    }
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
