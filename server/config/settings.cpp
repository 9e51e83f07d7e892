#include "server/config/settings.hpp"

#include <algorithm>

#include "base/failure.hpp"
#include "base/text.hpp"

namespace lockstep::config {

const std::vector<std::string>& modeNames() {
  static const std::vector<std::string> names = {"auto", "ask", "plan"};
  return names;
}

std::string_view modeName(Mode mode) { return modeNames().at(static_cast<size_t>(mode)); }

const std::vector<std::string>& namesOf(Decision /*type*/) {
  static const std::vector<std::string> names = {"allow", "ask", "deny"};
  return names;
}

std::string_view decisionName(Decision decision) {
  return namesOf(decision).at(static_cast<size_t>(decision));
}

const std::vector<std::string>& namesOf(Effort /*type*/) {
  static const std::vector<std::string> names = {"off", "low", "medium", "high", "max"};
  return names;
}

std::optional<Effort> effortNamed(std::string_view name) {
  const std::vector<std::string>& names = namesOf(Effort());
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) return std::nullopt;
  return static_cast<Effort>(found - names.begin());
}

void Settings::requireValid() const {
  if (errors.empty()) return;
  throw Failure(Fault::denied, "Nothing runs until the settings are mended. " + join(errors, " "));
}

}  // namespace lockstep::config
