#pragma once

#include <array>
#include <source_location>
#include <string_view>

#include "base/failure.hpp"

/// One target for each parser. A `Failure` is a parser's way to refuse; any other exception, a
/// crash or a broken property is a finding.
namespace lockstep::fuzz {

void frames(std::string_view input);
void json(std::string_view input);
void fromTarget(std::string_view input);
void sse(std::string_view input);
void reply(std::string_view input);
void httpRequest(std::string_view input);
void proxy(std::string_view input);
void download(std::string_view input);
void farSide(std::string_view input);

void patch(std::string_view input);
void buffer(std::string_view input);
void shell(std::string_view input);
void snippets(std::string_view input);
void mentions(std::string_view input);
void terminalText(std::string_view input);

void ignore(std::string_view input);
void editorconfig(std::string_view input);
void settingsEdit(std::string_view input);
void gitIndex(std::string_view input);
void hints(std::string_view input);
void secretValues(std::string_view input);

void log(std::string_view input);
void events(std::string_view input);

/// Runs the target whose folder in `seeds/` has this name.
void run(std::string_view name, std::string_view input);

/// Aborts, naming the line.
void require(bool property, std::source_location place = std::source_location::current());

/// The input, cut at its first form feeds.
template <size_t count>
std::array<std::string_view, count> parts(std::string_view input) {
  std::array<std::string_view, count> found;
  for (std::string_view& part : found) {
    part = &part == &found.back() ? input : input.substr(0, input.find('\f'));
    input.remove_prefix(std::min(part.size() + 1, input.size()));
  }
  return found;
}

/// Whether the parser took its input.
template <typename Parse>
bool accepts(const Parse& parse) {
  try {
    parse();
    return true;
  } catch (const Failure&) {
    return false;
  }
}

}  // namespace lockstep::fuzz
