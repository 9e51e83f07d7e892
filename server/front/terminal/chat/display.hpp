#pragma once

#include <optional>
#include <stop_token>

#include "base/async/sync.hpp"
#include "server/front/terminal/chat/composer.hpp"
#include "server/front/terminal/chat/raw_mode.hpp"
#include "server/front/terminal/chat/screen.hpp"
#include "server/front/terminal/chat/status.hpp"
#include "server/front/terminal/chat/transcript.hpp"

namespace lockstep::terminal {

/// All that the conversation shows: the transcript, and below it the prompt or a menu, and the
/// status line. Change the parts, and then call `refresh`.
class Display {
  Screen screen_;

 public:
  Transcript transcript{screen_.coloured()};
  Composer composer;
  Status status;
  /// Shown in place of the status line, until the next key.
  std::string remark;
  /// A command such as `/diff` is waiting for the server.
  bool loading = false;
  /// A session's earlier events are being read, and are not printed yet.
  bool replaying = false;

  /// Takes over the terminal, or sets it up again after the process was stopped.
  void start();
  /// Erases the prompt, and hands the terminal back. Finished lines can still be printed.
  void stop();
  void clear();
  /// Draws soon. Many changes in a row are drawn once.
  void refresh();
  void draw();

  /// Menus are shown one at a time, in the order of their coming.
  Task<Picked> choose(Menu menu, std::stop_token stop);
  /// False if the key is for the prompt.
  bool pressInMenu(const Key& key);

 private:
  enum class Focus {
    /// A question came while the user was writing. The keys go on to the prompt.
    prompt,
    /// A question has only just come. Text goes to the prompt, and other keys are dropped.
    settling,
    menu,
  };

  void settle();
  Line activity() const;
  Lines inputRows(Screen::Size size) const;

  std::optional<RawMode> raw_;
  async::Timer nextDraw_;
  async::Timer nextSpin_;
  async::Mutex choosing_;
  std::optional<OpenMenu> menu_;
  async::Deferred<Picked>* picked_ = nullptr;
  Focus focus_ = Focus::menu;
  async::Timer settling_;
};

}  // namespace lockstep::terminal
