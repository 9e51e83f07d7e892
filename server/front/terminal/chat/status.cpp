#include "server/front/terminal/chat/status.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "server/events/turn.hpp"
#include "server/front/terminal/turn_view.hpp"

namespace lockstep::terminal {

void Status::note(const events::Event& event) {
  if (const auto configured = event.as<events::SessionConfigured>()) {
    options = *configured;
  } else if (const auto usage = event.as<events::ModelUsage>()) {
    spent = usage->session;
    if (const int64_t window = usage->contextWindow.value_or(0); window > 0)
      contextPercent = std::min<int64_t>((usage->input + usage->output) * 100 / window, 100);
  } else if (event.is<events::TurnStarted>()) {
    busySince = std::chrono::steady_clock::now();
  } else if (event.is<events::TurnFinished>()) {
    busySince.reset();
  }
}

Line Status::line(size_t columns) const {
  constexpr int64_t nearlyFull = 80;
  constexpr size_t shortestName = 8;
  Line start;
  if (!kind.empty()) start.add(kind, look::bold | look::yellow).add(" · ", look::dim);
  start.add(config::modeName(options.mode), look::cyan);
  if (options.effort) start.add(fmt::format(" · {}", events::nameOf(*options.effort)), look::dim);
  const Line name(" · " + options.model.value_or("no model"), look::dim);
  Line end(fmt::format(" · {} · ", costOf(spent)), look::dim);
  end.add(fmt::format("context {}%", contextPercent),
          contextPercent < nearlyFull ? look::dim : look::yellow);
  if (sandbox && sandbox->available && sandbox->guarantees.writesConfined) {
    const Look strength = sandbox->guarantees.secretsHidden ? look::green : look::yellow;
    const Line whole(sandbox->backend + " sandbox", strength);
    end.add(" · ", look::dim);
    const bool fits = start.width() + name.width() + end.width() + whole.width() <= columns;
    end.add(fits ? whole : Line(sandbox->backend, strength));
  } else if (sandbox) {
    end.add(" · ", look::dim).add("no sandbox", look::bold | look::red);
  }
  const size_t room = columns - std::min(columns, start.width() + end.width());
  if (room > shortestName) start.add(name.clipped(room));
  return start.add(end).clipped(columns);
}

}  // namespace lockstep::terminal
