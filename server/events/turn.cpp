#include "server/events/turn.hpp"

#include <fmt/format.h>

namespace lockstep::events {

std::string ChangedFile::text() const {
  std::string line = fmt::format("{:<8} {}{}", nameOf(status), from ? *from + " → " : "", path);
  if (added + removed > 0) line += fmt::format(" +{} -{}", added, removed);
  if (binary) line += " (binary)";
  if (beforeMode && afterMode) {
    // Git's modes for a plain file start with this.
    const auto shown = [](const std::string& mode) {
      return mode.starts_with("100") ? mode.substr(3) : mode;
    };
    line += fmt::format(" (mode {} → {})", shown(*beforeMode), shown(*afterMode));
  }
  return line;
}

}  // namespace lockstep::events
