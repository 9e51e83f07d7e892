#include "server/front/terminal/attempt_report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "server/events/calls.hpp"
#include "server/front/terminal/turn_view.hpp"

namespace lockstep::terminal {
namespace {

bool hasPassed(const Json& check) {
  const auto result = events::decode<events::CommonResult>(check);
  return result.ok && result.outcome == "exited" && result.exitCode == 0;
}

void showFailedCheck(Terminal& out, const Json& check) {
  constexpr size_t mostLines = 10;
  constexpr size_t mostBytes = 4000;
  const auto result = events::decode<events::CommonResult>(check);
  if (!result.ok) {
    std::string why = result.error.message;
    // The rest of a denial is advice for a model.
    if (result.error.code == faultName(Fault::denied)) why = why.substr(0, why.find(". "));
    return out.line("The check did not run: " + why, Style::red);
  }
  const std::string_view tail = trim(utf8Suffix(result.output, mostBytes));
  if (tail.empty()) return;
  out.line("The check's output ends:", Style::red);
  const std::vector<std::string_view> lines = split(tail, '\n');
  for (size_t at = lines.size() - std::min(lines.size(), mostLines); at < lines.size(); ++at)
    out.line(fmt::format("  │ {}", lines[at]), Style::dim);
}

void showAttempt(Terminal& out, const Attempt& attempt) {
  constexpr size_t mostLines = 100;
  out.line(fmt::format("── Attempt {}: {} ──", attempt.number, attempt.verdict()), Style::bold);
  if (attempt.diff) {
    const std::string_view text = attempt.diff->text;
    const std::vector<std::string_view> lines = split(text, '\n');
    if (lines.size() <= mostLines + 1) {
      out.diff(text);
    } else {
      out.diff(text.substr(0, static_cast<size_t>(lines[mostLines].data() - text.data())));
      out.line(fmt::format("… {} more lines: lockstep diff {}", lines.size() - 1 - mostLines,
                           front::shortId(attempt.sessionId)),
               Style::dim);
    }
  }
  if (attempt.error) out.line(*attempt.error, Style::red);
  if (attempt.check && !hasPassed(*attempt.check)) showFailedCheck(out, *attempt.check);
}

}  // namespace

bool Attempt::succeeded() const {
  return reason == events::TurnEnd::completed && (!check || hasPassed(*check)) && !inDoubt();
}

std::string Attempt::verdict() const {
  if (reason != events::TurnEnd::completed || !check) return std::string(events::nameOf(reason));
  if (inDoubt()) return "unknown (you were building)";
  if (hasPassed(*check)) return "passed";
  const auto result = events::decode<events::CommonResult>(*check);
  if (!result.ok) return "not checked";
  if (result.outcome == "exited") return fmt::format("failed (exit {})", result.exitCode);
  return fmt::format("failed ({})", result.outcome.value_or("unknown"));
}

Json Attempt::toJson() const {
  Json item{{"attempt", number},
            {"model", model},
            {"succeeded", succeeded()},
            {"reason", events::nameOf(reason)},
            {"spent", events::encode(spent)}};
  if (!sessionId.empty()) item.set("sessionId", sessionId);
  item.setIfPresent("error", error).setIfPresent("check", check);
  if (diff) {
    item.set("files", diff->paths).set("added", diff->added).set("removed", diff->removed);
    item.set("diff", diff->text);
  }
  return item;
}

void showAttempts(Terminal& out, std::span<const Attempt> attempts) {
  using Row = std::array<std::string, 6>;
  std::vector<Row> rows;
  rows.reserve(attempts.size() + 1);
  rows.push_back({"#", "Draft", "Model", "Result", "Changes", "Cost"});
  for (const Attempt& attempt : attempts) {
    out.line("");
    showAttempt(out, attempt);
    rows.push_back({std::to_string(attempt.number),
                    attempt.sessionId.empty() ? "none" : front::shortId(attempt.sessionId),
                    attempt.model.value_or(""), attempt.verdict(),
                    attempt.diff ? attempt.diff->summary() : "unknown", costOf(attempt.spent)});
  }
  std::array<size_t, std::tuple_size_v<Row>> widths{};
  for (const Row& row : rows) {
    for (size_t column = 0; column < row.size(); ++column)
      widths.at(column) = std::max(widths.at(column), row.at(column).size());
  }
  out.line("");
  for (size_t at = 0; at < rows.size(); ++at) {
    std::string line;
    for (size_t column = 0; column < widths.size(); ++column)
      line += fmt::format("{:<{}}  ", rows[at].at(column), widths.at(column));
    Style style = Style::bold;
    if (at > 0) style = attempts[at - 1].succeeded() ? Style::green : Style::red;
    out.line(trim(line), style);
  }
}

}  // namespace lockstep::terminal
