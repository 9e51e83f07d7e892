#include "server/review/note_fields.hpp"

#include <charconv>

#include "base/failure.hpp"

namespace lockstep::review {

void appendField(std::string& note, std::string_view field) {
  note.append(std::to_string(field.size())).append(":").append(field);
}

void appendNumber(std::string& note, int64_t number) { appendField(note, std::to_string(number)); }

std::string takeField(std::string_view& note) {
  const size_t colon = note.find(':');
  size_t size = std::string_view::npos;
  std::from_chars(note.data(), note.data() + note.size(), size);
  if (colon == std::string_view::npos || size >= note.size() - colon) {
    throw Failure(Fault::ioError, "The note of its start is damaged.");
  }
  std::string field(note.substr(colon + 1, size));
  note.remove_prefix(colon + 1 + size);
  return field;
}

int64_t takeNumber(std::string_view& note) {
  const std::string digits = takeField(note);
  int64_t number = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return number;
}

}  // namespace lockstep::review
