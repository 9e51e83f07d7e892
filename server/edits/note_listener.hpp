#pragma once

#include <functional>
#include <string>

#include "base/files.hpp"

namespace lockstep::edits {

/// What the user must know of a write: that it was cut short, or that a file was kept aside.
struct WriteNote {
  /// The workspace's first root.
  Path root;
  /// The session that has it as a notice. If there is none yet, it comes again with the next.
  std::string sessionId;
  std::string message;
};

/// Hears the notes of every writer in the process while it lives, as a note may reach no session
/// that the user is shown. It belongs to the loop.
class NoteListener {
 public:
  using Hear = std::function<void(const WriteNote&)>;

  explicit NoteListener(Hear hear);
  NoteListener(const NoteListener&) = delete;
  NoteListener& operator=(const NoteListener&) = delete;
  ~NoteListener();

  static void tellAll(const WriteNote& note);

 private:
  Hear hear_;
};

}  // namespace lockstep::edits
