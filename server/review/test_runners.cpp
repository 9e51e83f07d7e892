#include "server/review/test_runners.hpp"

#include <algorithm>
#include <span>

#include "base/text.hpp"
#include "server/policy/shell.hpp"

namespace lockstep::review {

namespace {

using Words = std::span<const std::string>;

constexpr std::string_view knownRunners =
    "pytest,py.test,unittest,tox,nox,manage.py test,jest,vitest,mocha,ava,playwright test,"
    "node --test,deno test,bun test,npm t,npm test,npm run test,pnpm test,pnpm run test,yarn test,"
    "yarn run test,bun run test,go test,cargo test,cargo nextest run,ctest,meson test,make test,"
    "make tests,make check,ninja test,just test,bazel test,mvn test,mvn verify,mvnw test,"
    "mvnw verify,gradle test,gradle check,gradlew test,gradlew check,sbt test,dotnet test,rspec,"
    "rake test,rake spec,rails test,phpunit,mix test,swift test,dart test,flutter test,cabal test,"
    "stack test,zig build test,prove,busted,bats";
/// These run the rest of their words, and pass its exit status on.
constexpr std::string_view runnerWrappers =
    "env,time,nice,timeout,xvfb-run,npx,bunx,uvx,uv run,poetry run,pipenv run,pdm run,hatch run,"
    "bundle exec,pnpm exec,npm exec,python -m,python,coverage run -m,sh,bash";
/// With one of these, a runner runs no test.
constexpr std::string_view idleOptions =
    "--help,-h,--version,--collect-only,--co,--list,-list,--listTests,--no-run,--dry-run,"
    "--just-print,--show-only,-N,--fixtures,-DskipTests,-Dmaven.test.skip=true";
/// Options without a value of their own that still choose among the tests.
constexpr std::string_view narrowingOptions =
    "--lf,--last-failed,--rerun-failed,--onlyChanged,--changed,--lib,--doc,--bins,-short";

bool isListed(std::string_view word, std::string_view list) {
  return std::ranges::count(split(list, ','), word) > 0;
}

std::string programName(const std::string& word) {
  const std::string name = word.substr(word.rfind('/') + 1);
  return name.starts_with("python") ? "python" : name;
}

bool isFigure(std::string_view word) {
  return !word.empty() && word.find_first_not_of("0123456789.") == std::string_view::npos;
}

/// The words after the phrase, if they begin with it. Options and figures may come in between, as
/// in `make -j 4 test`, and are added to `passed`.
std::optional<Words> afterPhrase(Words words, std::string_view phrase,
                                 std::vector<std::string>& passed) {
  const std::vector<std::string_view> parts = split(phrase, ' ');
  if (words.empty() || programName(words[0]) != parts[0]) return std::nullopt;
  size_t at = 1;
  for (const std::string_view part : std::span(parts).subspan(1)) {
    // `npm run test:unit` is a suite of its own.
    const auto isPart = [&](const std::string& word) {
      return word == part || (part == "test" && word.starts_with("test:"));
    };
    for (; at < words.size() && !isPart(words[at]); ++at) {
      const bool aside = words[at].starts_with('-') || isFigure(words[at]) ||
                         words[at] == "clean" || words[at - 1] == "-C" ||
                         words[at - 1] == "--prefix";
      if (!aside) return std::nullopt;
      passed.push_back(words[at]);
    }
    if (at == words.size()) return std::nullopt;
    if (words[at] != part) passed.push_back(words[at]);
    ++at;
  }
  return words.subspan(at);
}

std::optional<Suite> suiteWith(std::string_view runner, Words arguments) {
  Suite suite{std::string(runner)};
  for (const std::string& word : arguments) {
    if (isListed(word, idleOptions) || (word == "-n" && runner.starts_with("make")))
      return std::nullopt;
    const bool narrows =
        word.starts_with('-')
            ? isListed(word, narrowingOptions) ||
                  (word.find('=') != std::string::npos && !word.starts_with("--tb") &&
                   !word.starts_with("--color") && !word.starts_with("-count"))
            : !isFigure(word) && !isListed(word, "./...,run,clean");
    if (narrows) suite.targets.insert(word);
  }
  return suite;
}

std::optional<Words> unwrapped(Words words) {
  if (words[0].find('=') != std::string::npos) return words.subspan(1);
  for (const std::string_view wrapper : split(runnerWrappers, ',')) {
    std::vector<std::string> passed;
    std::optional<Words> rest = afterPhrase(words, wrapper, passed);
    if (!rest) continue;
    // `sh -c` and `python -c` take a program as text.
    if (!rest->empty() && rest->front() == "-c") return std::nullopt;
    while (!rest->empty() && rest->front().find_first_of("-0123456789") == 0)
      rest = rest->subspan(1);
    return rest;
  }
  return std::nullopt;
}

}  // namespace

bool Suite::covers(const Suite& other) const {
  if (runner != other.runner || folder != other.folder) return false;
  // `npm test` need not run `test:unit`.
  const auto isScript = [](const std::string& target) { return target.starts_with("test:"); };
  if (targets.empty()) return std::ranges::none_of(other.targets, isScript);
  const auto isCovered = [&](const std::string& theirs) {
    return std::ranges::any_of(targets, [&](const std::string& ours) {
      return theirs == ours || theirs.starts_with(ours.ends_with('/') ? ours : ours + "/") ||
             theirs.starts_with(ours + "::");
    });
  };
  return targets.size() <= other.targets.size() && std::ranges::all_of(other.targets, isCovered);
}

std::optional<Suite> suiteOf(const std::vector<std::string>& words,
                             const std::vector<std::string>& ownCommands) {
  for (std::optional<Words> rest = Words(words); rest && !rest->empty(); rest = unwrapped(*rest)) {
    for (const std::string& own : ownCommands) {
      const policy::Script script = policy::parseShell(own);
      if (script.commands.size() != 1) continue;
      const std::vector<std::string>& start = script.commands[0].words;
      if (start.size() <= rest->size() && std::ranges::equal(start, rest->first(start.size())))
        return suiteWith(own, rest->subspan(start.size()));
    }
    for (const std::string_view runner : split(knownRunners, ',')) {
      std::vector<std::string> arguments;
      const std::optional<Words> after = afterPhrase(*rest, runner, arguments);
      if (!after) continue;
      arguments.insert(arguments.end(), after->begin(), after->end());
      return suiteWith(runner, arguments);
    }
  }
  return std::nullopt;
}

}  // namespace lockstep::review
