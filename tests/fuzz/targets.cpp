#include "tests/fuzz/targets.hpp"

#include <fmt/format.h>

#include <cstdlib>
#include <map>

namespace lockstep::fuzz {

void run(std::string_view name, std::string_view input) {
  static const std::map<std::string_view, void (*)(std::string_view)> targets = {
      {"frames", frames},     {"json", json},
      {"sse", sse},           {"reply", reply},
      {"http", httpRequest},  {"proxy", proxy},
      {"patch", patch},       {"buffer", buffer},
      {"shell", shell},       {"snippets", snippets},
      {"mentions", mentions}, {"terminal", terminalText},
      {"log", log},           {"events", events},
      {"ignore", ignore},     {"editorconfig", editorconfig},
      {"hints", hints},       {"settings", settingsEdit},
      {"download", download}, {"far", farSide},
      {"index", gitIndex},    {"secrets", secretValues},
      {"target", fromTarget}};
  accepts([&] { targets.at(name)(input); });
}

void require(bool property, std::source_location place) {
  if (property) return;
  fmt::print(stderr, "{}:{}: the property does not hold\n", place.file_name(), place.line());
  std::abort();
}

}  // namespace lockstep::fuzz
