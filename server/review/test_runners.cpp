#include "server/review/test_runners.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "base/files.hpp"
#include "base/text.hpp"
#include "server/policy/shell.hpp"

namespace lockstep::review {

namespace {

using Words = std::span<const std::string>;

constexpr std::string_view knownRunners =
    "pytest,unittest,tox,nox,manage.py test,jest,vitest,mocha,ava,playwright test,"
    "node --test,deno test,bun test,npm t,npm test,npm run test,pnpm test,pnpm run test,yarn test,"
    "yarn run test,bun run test,go test,cargo test,cargo nextest run,ctest,meson test,make test,"
    "make tests,make check,ninja test,just test,bazel test,mvn test,mvn verify,mvnw test,"
    "mvnw verify,gradle test,gradle check,gradlew test,gradlew check,sbt test,dotnet test,rspec,"
    "rake test,rake spec,rails test,phpunit,mix test,swift test,dart test,flutter test,cabal test,"
    "stack test,zig build test,prove,busted,bats";
/// These run the rest of their words, and pass its exit status on.
constexpr std::string_view runnerWrappers =
    "env,time,nice,timeout,xvfb-run,npx,bunx,uvx,uv run,poetry run,pipenv run,pdm run,hatch run,"
    "bundle exec,pnpm exec,npm exec,yarn,pnpm,python -m,python,coverage run -m,sh,bash";
/// With one of these, a runner runs no test.
constexpr std::string_view idleOptions =
    "--help,-h,--version,--collect-only,--co,--list,-list,--listTests,--no-run,--dry-run,"
    "--just-print,--show-only,-N,--fixtures,--markers,--setup-plan,--setup-only,-DskipTests,-"
    "Dmaven.test.skip=true";
/// Options without a value of their own that still choose among the tests.
constexpr std::string_view narrowingOptions =
    "--lf,--last-failed,--rerun-failed,--onlyChanged,--changed,--lib,--doc,--bins,-short,--sw,"
    "--stepwise,--only-failures,--next-failure";
/// The rest take a value, after a space or `=`. Any other option with `=` counts as a filter.
constexpr std::string_view filterOptions =
    "-k,-m,--ignore,--ignore-glob,--deselect,-run,-skip,--skip,--exclude,-R,-E,-L,-LE,-I,-t,-g,--"
    "grep,"
    "--filter,--tests,--shard,--testNamePattern,--testPathIgnorePatterns";
constexpr std::string_view folderOptions =
    "-C,--directory,--prefix,--cwd,--dir,--test-dir,--manifest-path";
constexpr std::string_view variantOptions =
    "--package,--workspace,-w,-e,--features,-tags,--preset,--project,-pl";
/// These change how tests are run or shown, not which.
constexpr std::string_view neutralOptions =
    "--tb,--color,-count,--maxfail,--durations,--timeout,-timeout,--reporter,--junitxml,--cov-"
    "report,-n,-W";

bool isListed(std::string_view word, std::string_view list) {
  return std::ranges::count(split(list, ','), word) > 0;
}

std::string programName(const std::string& word) {
  const std::string name = word.substr(word.rfind('/') + 1);
  if (name == "py.test") return "pytest";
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
                         words[at].starts_with('+') || words[at] == "clean" ||
                         isListed(words[at - 1], folderOptions) ||
                         isListed(words[at - 1], "--filter,--workspace,-w,-pl");
      if (!aside) return std::nullopt;
      passed.push_back(words[at]);
    }
    if (at == words.size()) return std::nullopt;
    if (words[at] != part) passed.push_back(words[at]);
    ++at;
  }
  return words.subspan(at);
}

void addTarget(Suite& suite, const std::string& word) {
  if (isFigure(word) && word != ".") return;
  const bool isCommand = word == "clean" || (word == "run" && suite.runner == "vitest");
  if (isCommand || word.starts_with('+')) return;
  // `npm test` need not run `test:unit`.
  if (word.starts_with("test:")) {
    suite.variants.insert(word);
    return;
  }
  std::string target = Path(word).lexically_normal();
  if (target.size() > 1 && target.ends_with('/')) target.pop_back();
  suite.targets.insert(std::move(target));
}

/// Returns whether the option takes a value.
bool addOption(Suite& suite, const std::string& name, const std::string& value, bool joined) {
  const bool cargo = suite.runner.starts_with("cargo");
  const std::string whole = fmt::format("{}={}", name, value);
  if (isListed(name, "--ignored,--include-ignored,--all,--all-features,--workspaces,--recursive") ||
      (cargo && name == "--workspace") || (suite.runner.starts_with("pnpm") && name == "-r")) {
    suite.variants.insert(name);
    return false;
  }
  if (isListed(name, folderOptions)) {
    suite.folder = value;
  } else if (isListed(name, variantOptions) || (cargo && name == "-p") ||
             (suite.runner.starts_with("pnpm") && name == "--filter")) {
    suite.variants.insert(whole);
  } else if (isListed(name, neutralOptions) || (suite.runner == "pytest" && name == "-p")) {
    return true;
  } else if (joined || isListed(name, filterOptions)) {
    suite.filters.insert(whole);
  } else {
    // Such as `-kslow`.
    const bool attached = isListed(name.substr(0, 2), "-k,-m,-R,-E,-L");
    if (attached || isListed(name, narrowingOptions)) suite.filters.insert(name);
    return false;
  }
  return true;
}

/// `before` has the wrappers and assignments ahead of the runner.
std::optional<Suite> suiteWith(std::string_view runner, Words before, Words arguments) {
  const auto isIdle = [&](const std::string& word) {
    return isListed(word, idleOptions) || (word == "-n" && runner.starts_with("make"));
  };
  if (std::ranges::any_of(arguments, isIdle)) return std::nullopt;
  // One script, by any of its names.
  Suite suite{isListed(runner, "npm t,npm run test") ? "npm test" : std::string(runner)};
  for (const std::string& word : before) {
    const std::string name = word.substr(0, word.find('='));
    const auto hasPart = [&](std::string_view part) {
      return name.find(part) != std::string::npos;
    };
    if (name != word && std::ranges::any_of(split("TEST,SKIP,ONLY,FILTER,GOFLAGS", ','), hasPart))
      suite.filters.insert(word);
  }
  for (size_t at = 0; at < arguments.size(); ++at) {
    const std::string& word = arguments[at];
    const size_t equals = word.find('=');
    if (!word.starts_with('-')) {
      addTarget(suite, word);
    } else if (equals != std::string::npos) {
      addOption(suite, word.substr(0, equals), word.substr(equals + 1), true);
    } else if (addOption(suite, word, at + 1 < arguments.size() ? arguments[at + 1] : "", false)) {
      ++at;
    }
  }
  if (runner == "go test" && suite.targets.empty()) suite.targets.insert(".");
  if (runner == "pytest" && suite.targets.contains(".")) suite.targets.clear();
  return suite;
}

bool targetCovers(const std::string& runner, const std::string& ours, const std::string& theirs) {
  // A package of Go's holds those below it only if it ends in `...`.
  if (runner == "go test" && ours.ends_with("..."))
    return (theirs + "/").starts_with(ours.substr(0, ours.size() - 3));
  if (runner == "go test") return theirs == ours;
  return theirs == ours || theirs.starts_with(ours + "/") || theirs.starts_with(ours + "::");
}

bool isSameWord(const std::string& left, const std::string& right) {
  return Path(left).lexically_normal() == Path(right).lexically_normal();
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
  if (runner != other.runner || folder != other.folder || variants != other.variants ||
      !std::ranges::includes(other.filters, filters)) {
    return false;
  }
  if (targets.empty()) return true;
  const auto isCovered = [&](const std::string& theirs) {
    return std::ranges::any_of(
        targets, [&](const std::string& ours) { return targetCovers(runner, ours, theirs); });
  };
  // To other runners, one more word may mean fewer tests.
  const bool addsUp =
      isListed(runner, "pytest,unittest,go test,jest,vitest,mocha,rspec,bats,prove");
  return !other.targets.empty() && (addsUp || targets.size() <= other.targets.size()) &&
         std::ranges::all_of(other.targets, isCovered);
}

std::optional<Suite> suiteOf(const std::vector<std::string>& words,
                             const std::vector<std::string>& ownCommands) {
  for (std::optional<Words> rest = Words(words); rest && !rest->empty(); rest = unwrapped(*rest)) {
    const Words before = Words(words).first(words.size() - rest->size());
    for (const std::string& own : ownCommands) {
      const policy::Script script = policy::parseShell(own);
      if (script.commands.empty()) continue;
      // Of `cd web && ./check`, the last runs the tests.
      const std::vector<std::string>& start = script.commands.back().words;
      if (!start.empty() && start.size() <= rest->size() &&
          std::ranges::equal(start, rest->first(start.size()), isSameWord))
        return suiteWith(own, before, rest->subspan(start.size()));
    }
    for (const std::string_view runner : split(knownRunners, ',')) {
      std::vector<std::string> arguments;
      const std::optional<Words> after = afterPhrase(*rest, runner, arguments);
      if (!after) continue;
      arguments.insert(arguments.end(), after->begin(), after->end());
      return suiteWith(runner, before, arguments);
    }
  }
  return std::nullopt;
}

}  // namespace lockstep::review
