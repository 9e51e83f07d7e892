#include "server/edits/note_listener.hpp"

#include <vector>

namespace lockstep::edits {
namespace {

std::vector<const NoteListener*>& noteListeners() {
  static std::vector<const NoteListener*> listeners;
  return listeners;
}

}  // namespace

NoteListener::NoteListener(Hear hear) : hear_(std::move(hear)) { noteListeners().push_back(this); }

NoteListener::~NoteListener() { std::erase(noteListeners(), this); }

void NoteListener::tellAll(const WriteNote& note) {
  for (const NoteListener* listener : noteListeners()) listener->hear_(note);
}

}  // namespace lockstep::edits
