#include "server/review/test_verdict.hpp"

#include <algorithm>
#include <span>

#include "server/policy/shell.hpp"
#include "server/review/test_runners.hpp"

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

/// What the script's exit status says of its command at `index`. `isRunner` has an entry for each.
TestVerdict verdictAt(const policy::Script& script, size_t index, const std::vector<bool>& isRunner,
                      int64_t exitCode) {
  constexpr int64_t leastShellFault = 126;
  const std::vector<SimpleCommand>& commands = script.commands;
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
  bool onlyRunnersFail = true;
  for (size_t at = lastList; at < commands.size(); ++at) {
    if (commands[at].followedBy == "||" || commands[at].followedBy == "&")
      return TestVerdict::unknown;
    if (!isRunner[at] && !runsOneOf(commands[at], {"cd", "export", "set", "source", ".", "echo",
                                                   "tail", "tee", "cat"})) {
      onlyRunnersFail = false;
    }
  }
  if (exitCode == 0) return TestVerdict::passed;
  return onlyRunnersFail && exitCode < leastShellFault ? TestVerdict::failed : TestVerdict::unknown;
}

std::vector<SuiteRun> suiteRunsOf(const CommandEvidence& evidence,
                                  const std::vector<std::string>& ownCommands) {
  constexpr size_t longestJudged = size_t{16} << 10;
  const events::CommandRecorded& record = evidence.record;
  if (record.command.size() > longestJudged) return {};
  const policy::Script script = policy::parseShell(record.command);
  std::vector<SuiteRun> runs;
  std::vector<bool> isRunner;
  Path folder = ".";
  for (const SimpleCommand& command : script.commands) {
    if (runsOneOf(command, {"cd"})) folder /= command.words.back();
    std::optional<Suite> suite = suiteOf(command.words, ownCommands);
    isRunner.push_back(suite.has_value());
    if (!suite) continue;
    suite->folder = (folder / ".").lexically_normal();
    runs.push_back({std::move(*suite), TestVerdict::unknown, &evidence});
  }
  if (record.outcome != "exited" || !record.exitCode) return runs;
  auto run = runs.begin();
  for (size_t at = 0; at < isRunner.size(); ++at) {
    if (isRunner[at]) (run++)->verdict = verdictAt(script, at, isRunner, *record.exitCode);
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

void judgeTests(EvidenceResult& evidence, const std::vector<std::string>& ownCommands) {
  std::vector<SuiteRun> standing;
  for (CommandEvidence& command : evidence.commands) {
    for (SuiteRun& run : suiteRunsOf(command, ownCommands)) {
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
