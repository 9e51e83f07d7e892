#include "server/front/terminal/invisible.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"

namespace lockstep::terminal {
namespace {

unsigned pointOfCharacter(std::string_view character) {
  unsigned point = static_cast<unsigned char>(character.front()) & (0xFFU >> character.size());
  for (const char byte : character.substr(1))
    point = (point << 6U) | (static_cast<unsigned char>(byte) & 0x3FU);
  return point;
}

bool takesNoRoom(unsigned point) {
  return point == 0xAD || point == 0x34F || point == 0x180E || point == 0x200B ||
         (point >= 0x2060 && point <= 0x206F) || point == 0xFEFF ||
         (point >= 0xE0000 && point <= 0xE007F);
}

/// Beside ASCII, a joiner only hides a difference.
bool isStrayJoiner(unsigned point, std::string_view before, std::string_view after) {
  if (point != 0x200C && point != 0x200D) return false;
  const std::string_view beside = before.empty() ? after : before.substr(before.size() - 1);
  return !beside.empty() && static_cast<unsigned char>(beside.front()) < 0x80;
}

}  // namespace

std::string spellInvisible(std::string_view text) {
  std::string shown;
  shown.reserve(text.size());
  while (!text.empty()) {
    const std::string_view next = text.substr(0, std::max<size_t>(utf8CharacterLength(text), 1));
    text.remove_prefix(next.size());
    const unsigned point = next.size() > 1 ? pointOfCharacter(next) : 0;
    if (takesNoRoom(point) || isStrayJoiner(point, shown, text)) {
      shown += fmt::format("\\u{:04x}", point);
    } else {
      shown += next;
    }
  }
  return shown;
}

}  // namespace lockstep::terminal
