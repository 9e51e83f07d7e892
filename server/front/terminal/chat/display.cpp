#include "server/front/terminal/chat/display.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/scope_exit.hpp"
#include "server/events/approvals.hpp"

namespace lockstep::terminal {
namespace {

constexpr std::chrono::milliseconds frameTime{16};
constexpr std::chrono::milliseconds spinTime{120};

}  // namespace

void Display::start() {
  if (raw_) {
    RawMode::reapply();
  } else {
    raw_.emplace();
  }
  screen_.invalidate();
  draw();
}

void Display::stop() {
  if (!raw_) return;
  screen_.draw(transcript.takeFinished(), {});
  raw_.reset();
}

void Display::clear() {
  screen_.clear();
  draw();
}

void Display::refresh() {
  if (!nextDraw_.pending()) nextDraw_.start(frameTime, [this] { draw(); });
}

void Display::draw() {
  nextDraw_.cancel();
  const Lines finished = replaying ? Lines() : transcript.takeFinished();
  if (!raw_) {
    if (!finished.empty()) screen_.draw(finished, {});
    return;
  }
  const Screen::Size size = Screen::size();
  if (status.busySince || loading) nextSpin_.start(spinTime, [this] { draw(); });
  Lines bottom = {Line()};
  append(bottom, inputRows(size));
  const size_t room = size.rows - std::min(size.rows, bottom.size() + 1);
  Lines rows = replaying || menu_ ? Lines() : transcript.live(size.columns, room);
  for (const Line& row : bottom) rows.push_back(row.clipped(size.columns));
  screen_.draw(finished, rows);
}

Line Display::activity() const {
  static constexpr std::array frames = {"⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"};
  if (menu_ || (!status.busySince && !loading)) return {};
  const auto now = std::chrono::steady_clock::now();
  const auto frame = static_cast<size_t>(now.time_since_epoch() / spinTime);
  Line line(frames.at(frame % frames.size()), look::cyan);
  line.add(transcript.thinking() ? " Thinking" : " Working");
  const auto seconds = (now - status.busySince.value_or(now)) / std::chrono::seconds(1);
  if (seconds >= 60) line.add(fmt::format(" {}m", seconds / 60), look::dim);
  if (seconds > 0) line.add(fmt::format(" {}s", seconds % 60), look::dim);
  return line.add(" · Esc to stop", look::dim);
}

// The frame is open to the right. Rows that filled the width would wrap at each step of a resize,
// and push the prompt into the scrollback, where it cannot be erased.
Lines Display::inputRows(Screen::Size size) const {
  const size_t columns = size.columns - 2;
  const size_t mostTyped = std::max<size_t>(size.rows / 3, 1);
  const bool writing = !menu_ || focus_ == Focus::prompt;
  Lines inside;
  if (menu_) {
    const size_t reserved = 4 + (writing ? mostTyped : 0);
    inside = menu_->rows(columns, size.rows - std::min(size.rows, reserved), focus_ == Focus::menu);
    if (writing) inside.emplace_back();
  }
  if (writing) {
    const char* placeholder =
        status.busySince ? "Type to steer it" : "Ask anything. @ attaches a file, / lists commands";
    append(inside, composer.rows(columns, mostTyped, placeholder));
    append(inside, composer.completionRows(columns, mostTyped));
  }
  std::string hint = remark;
  if (menu_ && focus_ == Focus::menu) hint = menu_->hint();
  if (menu_ && writing) hint = "Enter sends your message first · Tab goes to the question";

  const Look frame = menu_ ? look::cyan : look::dim;
  Lines rows = {Line("╭─ ", frame).add(activity())};
  for (const Line& row : inside) rows.push_back(Line("│ ", frame).add(row));
  rows.push_back(
      Line("╰─ ", frame).add(hint.empty() ? status.line(columns - 1) : Line(hint, look::dim)));
  return rows;
}

void Display::settle() {
  focus_ = Focus::settling;
  settling_.start(events::questionSettleTime, [this] {
    focus_ = Focus::menu;
    refresh();
  });
}

Task<Picked> Display::choose(Menu menu, std::stop_token stop) {
  const async::Mutex::Guard alone = co_await choosing_.lock(stop);
  focus_ = menu.unbidden ? Focus::prompt : Focus::menu;
  if (menu.unbidden && composer.text().empty()) settle();
  // What is asked must be seen whole, so a long question goes to the scrollback.
  const Screen::Size size = Screen::size();
  if (wrapped(menu.heading, size.columns - 2).size() > std::max<size_t>(size.rows / 3, 1)) {
    transcript.print(menu.heading);
    menu.heading = {menu.heading.front().clipped(size.columns - 2),
                    Line("The whole question is above.", look::dim)};
  }
  async::Deferred<Picked> picked;
  picked_ = &picked;
  menu_.emplace(std::move(menu));
  const ScopeExit close([this] {
    menu_.reset();
    picked_ = nullptr;
    settling_.cancel();
    refresh();
  });
  draw();
  co_return co_await picked.take(stop);
}

bool Display::pressInMenu(const Key& key) {
  if (!menu_) return false;
  // The user has begun to write, and a later letter of that must not be taken for an answer.
  const bool writes = key.name == "text" || key.name == "paste";
  if (writes && (focus_ == Focus::settling || menu_->leavesToPrompt(key))) {
    settling_.cancel();
    focus_ = Focus::prompt;
  }
  if (focus_ == Focus::menu) {
    if (std::optional<Picked> picked = menu_->press(key)) picked_->set(std::move(*picked));
    return true;
  }
  if (focus_ == Focus::settling) {
    // Nor may a key that is held down outlast the wait.
    settle();
    return key.name != "escape" && key.name != "ctrl-c";
  }
  if (key.name == "tab" && composer.word().empty()) {
    focus_ = Focus::menu;
    return true;
  }
  if (key.name == "enter" || key.name == "ctrl-c") {
    // Once the prompt has had the key, it may be empty.
    settling_.start({}, [this] {
      if (composer.text().empty()) settle();
    });
  }
  return false;
}

}  // namespace lockstep::terminal
