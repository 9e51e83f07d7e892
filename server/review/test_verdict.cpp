#include "server/review/test_verdict.hpp"

#include <algorithm>
#include <utility>

#include "server/review/test_script.hpp"

namespace lockstep::review {

namespace {

using policy::SimpleCommand;

struct SuiteRun {
  Suite suite;
  TestVerdict verdict = TestVerdict::unknown;
  const CommandEvidence* command = nullptr;
};

bool runsOneOf(const SimpleCommand& command, std::initializer_list<std::string_view> programs) {
  return !command.words.empty() && std::ranges::count(programs, command.words[0]) > 0;
}

/// Whether a later command of its pipeline may stop reading, which makes a runner fail.
bool mayLoseItsReader(const std::vector<SimpleCommand>& commands, size_t index) {
  const auto stopsGrep = [](const std::string& word) {
    return word.starts_with("--max-count") || word == "--quiet" ||
           (word.starts_with('-') && !word.starts_with("--") &&
            word.find_first_of("qml") != std::string::npos);
  };
  for (; commands[index].followedBy == "|" && index + 1 < commands.size(); ++index) {
    const SimpleCommand& reader = commands[index + 1];
    if (runsOneOf(reader, {"head"}) || (runsOneOf(reader, {"grep", "egrep", "rg"}) &&
                                        std::ranges::any_of(reader.words, stopsGrep))) {
      return true;
    }
  }
  return false;
}

/// What a runner's own exit status says.
TestVerdict verdictOfExit(const TestScript& script, const TestScript::Runner& runner,
                          int64_t exitCode) {
  if (exitCode == 0) return TestVerdict::passed;
  // From 126 on, it was not found or was killed. `timeout` has 124 and 125.
  constexpr int64_t leastShellFault = 124;
  // These are pytest's "wrong usage" and "no tests".
  const bool ranNothing = runner.suite.runner == "pytest" && (exitCode == 4 || exitCode == 5);
  return exitCode >= leastShellFault || ranNothing ||
                 mayLoseItsReader(script.script().commands, runner.index)
             ? TestVerdict::unknown
             : TestVerdict::failed;
}

/// What the script's exit status says of a runner that has not reported its own.
TestVerdict verdictOfScript(const TestScript& tests, const TestScript::Runner& runner,
                            int64_t exitCode) {
  const policy::Script& script = tests.script();
  const std::vector<SimpleCommand>& commands = script.commands;
  const size_t index = runner.index;
  bool pipefail = false;
  size_t lastList = 0;
  for (size_t at = 0; at < commands.size(); ++at) {
    const SimpleCommand& command = commands[at];
    if (runsOneOf(command, {"exit", "exec", "return", "trap", "alias", "eval"}))
      return TestVerdict::unknown;
    if (at < index && runsOneOf(command, {"set"}) && command.words.back() == "pipefail")
      pipefail = command.words[command.words.size() - 2].starts_with('-');
    if (command.followedBy.empty() && at + 1 < commands.size()) lastList = at + 1;
  }
  // The status is that of the last list, and of the last command of each pipeline in it.
  if (!script.flat || index < lastList || (commands[index].followedBy == "|" && !pipefail))
    return TestVerdict::unknown;
  bool onlyItCanFail = true;
  for (size_t at = lastList; at < commands.size(); ++at) {
    if (commands[at].followedBy == "||" || commands[at].followedBy == "&")
      return TestVerdict::unknown;
    onlyItCanFail =
        onlyItCanFail &&
        (at == index || runsOneOf(commands[at], {"export", "set", "echo", "tail", "tee", "cat"}));
  }
  return exitCode == 0 || onlyItCanFail ? verdictOfExit(tests, runner, exitCode)
                                        : TestVerdict::unknown;
}

TestVerdict verdictOfRunner(const TestScript& script, const TestScript::Runner& runner,
                            const events::CommandRecorded& record) {
  if (record.outcome != "exited" || !record.exitCode || record.besideBuild)
    return TestVerdict::unknown;
  // In a loop, it may have run several times.
  TestVerdict worst = TestVerdict::none;
  for (const events::RunnerExit& exit : record.runners) {
    if (std::cmp_equal(exit.at, runner.begin))
      worst = std::max(worst, verdictOfExit(script, runner, exit.exitCode));
  }
  if (worst != TestVerdict::none) return worst;
  // If others have reported, it never ran.
  return record.runners.empty() ? verdictOfScript(script, runner, *record.exitCode)
                                : TestVerdict::unknown;
}

std::vector<SuiteRun> suiteRunsOf(const CommandEvidence& evidence, const Path& root,
                                  const std::vector<std::string>& ownCommands) {
  const TestScript script(evidence.record.command, ownCommands);
  std::vector<SuiteRun> runs;
  runs.reserve(script.runners().size());
  for (const TestScript::Runner& runner : script.runners()) {
    Suite suite = runner.suite;
    suite.folder = (root / evidence.record.cwd / suite.folder / ".").lexically_normal();
    runs.push_back({std::move(suite), verdictOfRunner(script, runner, evidence.record), &evidence});
  }
  return runs;
}

/// Takes out of `standing` the runs that this one makes obsolete.
void supersede(std::vector<SuiteRun>& standing, const SuiteRun& run) {
  std::erase_if(standing, [&](const SuiteRun& earlier) {
    // A doubtful run says nothing against a failure of the very same files.
    const bool stillFails = run.verdict == TestVerdict::unknown &&
                            earlier.verdict == TestVerdict::failed && earlier.command->current;
    return run.suite.covers(earlier.suite) && !stillFails;
  });
}

}  // namespace

void judgeTests(EvidenceResult& evidence, const Path& root,
                const std::vector<std::string>& ownCommands) {
  std::vector<SuiteRun> standing;
  for (CommandEvidence& command : evidence.commands) {
    for (SuiteRun& run : suiteRunsOf(command, root, ownCommands)) {
      command.verdict = std::max(command.verdict, run.verdict);
      supersede(standing, run);
      standing.push_back(std::move(run));
    }
  }
  TestSummary& tests = evidence.tests;
  for (const SuiteRun& run : standing) {
    if (run.verdict < tests.verdict) continue;
    // All passes must be current for the verdict to be, but one current failure is enough.
    const bool settled = run.verdict == TestVerdict::passed ? !tests.current : tests.current;
    if (run.verdict == tests.verdict && settled && tests.current != run.command->current) continue;
    tests = {run.verdict, run.command->current, run.command->record.callId};
  }
}

}  // namespace lockstep::review
