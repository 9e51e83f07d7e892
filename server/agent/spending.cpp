#include "server/agent/spending.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "server/agent/limits.hpp"
#include "server/events/turn.hpp"

namespace lockstep::agent {
namespace {

events::Spending spentInSession(const journal::Log& log) {
  const std::optional<events::ModelUsage> last = log.last<events::ModelUsage>();
  if (!last) return {};
  // Older logs have no prices.
  return last->summary.empty() ? events::Spending{.incomplete = true} : last->session;
}

std::string wordSpending(const events::Spending& spent) {
  if (!spent.incomplete) return model::dollars(spent.cost);
  return spent.cost > 0 ? "at least " + model::dollars(spent.cost) : "cost unknown";
}

std::string summaryOf(const events::ModelUsage& usage) {
  std::string summary = wordSpending(usage.session);
  if (const std::string turn = wordSpending(usage.turn); turn != summary)
    summary += fmt::format(" ({} this turn)", turn);
  if (usage.contextWindow) {
    const int64_t percent = (usage.input + usage.output) * 100 / *usage.contextWindow;
    summary += fmt::format(", context {}% full", std::min<int64_t>(percent, 100));
  }
  return summary;
}

/// Adds the request to the log's totals.
events::ModelUsage withTotals(events::ModelUsage usage, const journal::Log& log) {
  usage.turn = spentInTurn(log);
  usage.session = spentInSession(log);
  for (events::Spending* total : {&usage.turn, &usage.session}) {
    total->cost += usage.cost.value_or(0);
    total->incomplete = total->incomplete || !usage.cost;
  }
  usage.summary = summaryOf(usage);
  return usage;
}

}  // namespace

/// Each `model.usage` carries the totals, so only the last one is ever read.
events::Spending spentInTurn(const journal::Log& log) {
  if (log.lastSeqOf(events::ModelUsage::type) < log.lastSeqOf(events::TurnStarted::type)) return {};
  return log.last<events::ModelUsage>().value_or(events::ModelUsage()).turn;
}

void recordUsage(Session& session, const std::optional<model::Usage>& usage,
                 std::optional<int64_t> contextWindow) {
  const journal::Log& log = session.log();
  const events::Spending before = spentInTurn(log);
  if (session.settings().maxCost && !usage) {
    session.notice(call::Level::warning,
                   "The provider counted no tokens for this request, so `maxCost` misses it.");
  }
  if (!usage) return;
  events::ModelUsage event{.input = usage->input,
                           .output = usage->output,
                           .cached = usage->cached,
                           .cacheWrite = usage->cacheWrite,
                           .cost = usage->cost,
                           .contextWindow = contextWindow};
  session.record(withTotals(std::move(event), log));
  if (session.settings().maxCost && !usage->cost && !before.incomplete) {
    session.notice(call::Level::warning,
                   "This model's price is unknown, so `maxCost` cannot end the turn. Give its "
                   "`price` under `models` in the settings, or run `lockstep models --refresh`.");
  }
}

void recordSubagentUsage(Session& parent, const events::ModelUsage& usage,
                         const std::string& childId) {
  events::ModelUsage copy = usage;
  // It says nothing of how full the parent's context is.
  copy.contextWindow.reset();
  events::Payload event(withTotals(std::move(copy), parent.log()));
  event.data.set("subagent", childId);
  parent.record(std::move(event));
}

void requireBudget(const Session& session) {
  const std::optional<double> most = session.settings().maxCost;
  if (!most) return;
  const double spent = spentInTurn(session.log()).cost + session.spentElsewhere();
  if (spent < *most) return;
  throw LimitReached(
      fmt::format("Stopped: this turn has cost {}, and `maxCost` is {}. Send another prompt to go "
                  "on, or raise it.",
                  model::dollars(spent), model::dollars(*most)));
}

}  // namespace lockstep::agent
