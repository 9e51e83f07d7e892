#include "server/policy/decide.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "server/policy/team.hpp"

namespace lockstep::policy {
namespace {

using config::Decision;
using config::Mode;

bool couldWrite(const Intent& intent) {
  const events::Permissions& wanted = intent.permissions;
  if (intent.effect != Effect::command) return intent.effect != Effect::read;
  return wanted.git || !wanted.write.empty() || !wanted.save.empty();
}

/// The question that the call raises before its permissions are looked at, if any.
std::optional<Verdict> basicQuestion(const std::string& tool, const Intent& intent, Mode mode,
                                     const Grants& grants) {
  if (intent.effect == Effect::external) {
    return Verdict{Decision::ask, "Tools from outside Lockstep ask.", {"use " + tool}, true};
  }
  if (intent.effect == Effect::edit && mode == Mode::ask) {
    return Verdict{Decision::ask, "Edits ask in ask mode.", {"edit files"}, true};
  }
  if (intent.effect != Effect::command) return std::nullopt;
  if (mode == Mode::ask) {
    return Verdict{
        Decision::ask, "Commands ask in ask mode.", {"run `" + intent.command + "`"}, true};
  }
  if (!intent.sandboxGap || grants.has(std::string(inThrowawayPod))) return std::nullopt;
  return Verdict{Decision::ask, *intent.sandboxGap, {"run commands in this weaker sandbox"}, false};
}

/// The permissions that the settings do not grant already.
std::vector<std::string> ungranted(const Intent& intent, const config::SandboxSettings& settings) {
  const auto erase = [](std::vector<std::string>& from, const std::vector<std::string>& given) {
    std::erase_if(from, [&](const auto& one) { return std::ranges::count(given, one) > 0; });
  };
  events::Permissions wanted = intent.permissions;
  if (settings.git) {
    wanted.git = false;
    erase(wanted.write, intent.writesForGit);
  }
  std::vector<std::string> phrases = wanted.phrases();
  erase(phrases, settings.granted);
  return phrases;
}

}  // namespace

Verdict decide(const std::string& tool, const Intent& intent, Mode mode,
               const config::Settings& settings, const Grants& grants) {
  if (std::optional<Verdict> capped = teamVerdict(settings.team, tool, intent)) return *capped;
  const std::optional<Verdict> ruled = applyRules(settings.rules, tool, intent);
  if (ruled && ruled->decision == Decision::deny) return *ruled;
  if (mode == Mode::plan && couldWrite(intent)) {
    return {
        Decision::deny,
        "Nothing is written in plan mode. Describe the change instead; the user can then switch "
        "the mode."};
  }
  if (intent.caution) return {Decision::ask, *intent.caution};
  if (ruled && ruled->decision == Decision::ask) return *ruled;

  Verdict question{.decision = Decision::ask, .lasting = true};
  bool granted = false;
  if (const std::optional<Verdict> basic = basicQuestion(tool, intent, mode, grants);
      basic && !ruled) {
    granted = grants.has(basic->grants.front());
    if (!granted) question = *basic;
  }
  std::vector<std::string> wanted = ungranted(intent, settings.sandbox);
  granted = std::erase_if(wanted, [&](const auto& one) { return grants.has(one); }) > 0 || granted;
  if (!wanted.empty()) {
    if (!question.reason.empty()) question.reason += ' ';
    question.reason += fmt::format("It asks to {}.", join(wanted, ", "));
    question.grants.insert(question.grants.end(), wanted.begin(), wanted.end());
  }
  if (!question.grants.empty()) return question;
  if (granted) return {Decision::allow, "The user allowed this earlier."};
  if (ruled) return *ruled;
  if (!intent.permissions.empty()) return {Decision::allow, "The settings grant its permissions."};
  return {Decision::allow, fmt::format("It needs no approval in {} mode.", config::modeName(mode))};
}

}  // namespace lockstep::policy
