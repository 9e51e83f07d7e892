#include "server/policy/rules.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>

#include "base/text.hpp"
#include "server/policy/shell.hpp"

namespace lockstep::policy {
namespace {

using config::Decision;

/// One command or path of a call.
struct Subject {
  /// What an allow rule must match. Nothing if none may.
  std::optional<std::string> exact;
  /// Every spelling that a deny or ask rule is tried against.
  std::vector<std::string> spellings;
  /// False if the program may lie beyond the words that were searched.
  bool seenWhole = true;
};

/// `FOO=1 env /bin/rm x` is also spelled `rm x`.
Subject subjectOf(const SimpleCommand& command, bool understood) {
  constexpr size_t wordsSearched = 32;
  Subject subject;
  if (understood && !command.writesFile) subject.exact = join(command.words, " ");
  bool wrapped = false;
  for (size_t first = 0; first < std::min(command.words.size(), wordsSearched); ++first) {
    const std::string& word = command.words[first];
    const std::string text = join(std::span(command.words).subspan(first), " ");
    const size_t nameStart = word.rfind('/') + 1;
    subject.spellings.push_back(text);
    if (nameStart > 0) subject.spellings.push_back(text.substr(nameStart));
    wrapped = wrapped || runsItsArguments(word.substr(nameStart));
    if (!wrapped && word.find('=') == std::string::npos) return subject;
  }
  subject.seenWhole = command.words.size() <= wordsSearched;
  return subject;
}

/// What was meant by a pattern that came through a web page or a word processor.
std::string asTyped(std::string_view pattern) {
  using Swap = std::pair<std::string_view, std::string_view>;
  static constexpr auto swaps = std::to_array<Swap>(
      {{"\t", " "},     {"\u00A0", " "}, {"\u2002", " "}, {"\u2003", " "},  {"\u2007", " "},
       {"\u2009", " "}, {"\u200A", " "}, {"\u202F", " "}, {"\u3000", " "},  {"\u200B", ""},
       {"\u200C", ""},  {"\u200D", ""},  {"\u200E", ""},  {"\u2060", ""},   {"\uFEFF", ""},
       {"\u00AD", ""},  {"\u2018", ""},  {"\u2019", ""},  {"\u201C", ""},   {"\u201D", ""},
       {"\u2010", "-"}, {"\u2011", "-"}, {"\u2212", "-"}, {"\u2013", "-*"}, {"\u2014", "-*"}});
  std::string typed;
  while (!pattern.empty()) {
    const auto starts = [&](const Swap& swap) { return pattern.starts_with(swap.first); };
    const auto known = std::ranges::find_if(swaps, starts);
    const Swap swap =
        known != swaps.end() ? *known : Swap(pattern.substr(0, 1), pattern.substr(0, 1));
    if (swap.second != " " || !typed.ends_with(' ')) typed += swap.second;
    pattern.remove_prefix(swap.first.size());
  }
  return std::string(trim(typed));
}

/// A rule that restricts also holds as it was meant. One that allows is taken to the letter.
bool patternMatches(const config::Rule& rule, std::string_view pattern, std::string_view text) {
  return matchesWildcard(pattern, text) ||
         (rule.decision != Decision::allow && matchesWildcard(asTyped(pattern), text));
}

/// A rename is a patch, so it is no way around a rule that restricts those.
bool isRuleFor(const config::Rule& rule, std::string_view tool) {
  return patternMatches(rule, rule.tool, tool) ||
         (tool == "rename_symbol" && rule.decision != Decision::allow &&
          patternMatches(rule, rule.tool, "apply_patch"));
}

bool ruleMatches(const config::Rule& rule, const Subject& subject) {
  if (!rule.match) return true;
  const auto matches = [&](const std::string& text) {
    return patternMatches(rule, *rule.match, text);
  };
  if (rule.decision == Decision::allow) return subject.exact && matches(*subject.exact);
  return std::any_of(subject.spellings.begin(), subject.spellings.end(), matches);
}

std::string describeRule(const config::Rule& rule) {
  return rule.match ? fmt::format("the rule for {} \"{}\"", rule.tool, *rule.match)
                    : "the rule for " + rule.tool;
}

}  // namespace

std::optional<Verdict> applyRules(const std::vector<config::Rule>& rules, const std::string& tool,
                                  const Intent& intent) {
  std::vector<config::Rule> relevant;
  std::copy_if(rules.begin(), rules.end(), std::back_inserter(relevant),
               [&](const config::Rule& rule) { return isRuleFor(rule, tool); });
  if (relevant.empty()) return std::nullopt;

  // A check on a background command starts nothing: the command was ruled on when it started.
  const std::string line = intent.effect == Effect::read ? "" : intent.command;
  const Script script = parseShell(line);
  std::vector<Subject> subjects;
  subjects.reserve(script.commands.size() + intent.paths.size());
  for (const SimpleCommand& command : script.commands) {
    subjects.push_back(subjectOf(command, script.understood));
  }
  if (line.empty()) {
    for (const std::string& path : intent.paths) subjects.push_back({path, {path}});
  }
  if (subjects.empty()) subjects.emplace_back();
  // So that a rule such as "curl * | sh" can match.
  subjects.front().spellings.push_back(line);

  const auto firstMatch = [&](Decision decision, const Subject& subject) {
    return std::find_if(relevant.begin(), relevant.end(), [&](const config::Rule& rule) {
      return rule.decision == decision && ruleMatches(rule, subject);
    });
  };
  for (const Decision decision : {Decision::deny, Decision::ask}) {
    for (const Subject& subject : subjects) {
      const auto rule = firstMatch(decision, subject);
      if (rule == relevant.end()) continue;
      return Verdict{decision, fmt::format("It matches {}, which says to {}.", describeRule(*rule),
                                           config::decisionName(decision))};
    }
  }
  const auto restricts = [](const config::Rule& rule) { return rule.decision != Decision::allow; };
  const bool understood = script.understood && std::ranges::all_of(subjects, &Subject::seenWhole);
  if (!understood && std::any_of(relevant.begin(), relevant.end(), restricts)) {
    return Verdict{Decision::ask, "It uses shell syntax that the rules cannot see into."};
  }
  const bool allAllowed = std::all_of(subjects.begin(), subjects.end(), [&](const Subject& one) {
    return firstMatch(Decision::allow, one) != relevant.end();
  });
  if (allAllowed) return Verdict{Decision::allow, "The rules allow it."};
  return std::nullopt;
}

}  // namespace lockstep::policy
