#include "server/far/route.hpp"

#include <fmt/format.h>

#include <optional>
#include <utility>

#include "base/failure.hpp"
#include "base/text.hpp"

namespace lockstep::far {

std::string greeting() { return fmt::format("lockstep {} link {}", LOCKSTEP_VERSION, linkVersion); }

std::string Route::label() const {
  constexpr size_t longestLabel = 120;
  return "`" + firstLine(join(command, " "), longestLabel) + "`";
}

std::vector<std::string> splitCommand(std::string_view command) {
  constexpr size_t longestCommand = size_t{16} << 10;
  if (command.size() > longestCommand)
    throw Failure(Fault::invalidArguments, "The `via` command is over 16 KiB, the limit.");
  std::vector<std::string> words;
  bool inWord = false;
  char quote = 0;
  for (size_t at = 0; at < command.size(); ++at) {
    const char symbol = command[at];
    if (quote == 0 && (symbol == ' ' || symbol == '\t' || symbol == '\n')) {
      inWord = false;
      continue;
    }
    if (!std::exchange(inWord, true)) words.emplace_back();
    const bool escapes =
        symbol == '\\' && quote != '\'' && at + 1 < command.size() &&
        (quote == 0 || std::string_view("\"\\$`").find(command[at + 1]) != std::string_view::npos);
    if (escapes) {
      words.back() += command[++at];
    } else if (quote == 0 && (symbol == '\'' || symbol == '"')) {
      quote = symbol;
    } else if (quote != 0 && symbol == quote) {
      quote = 0;
    } else {
      words.back() += symbol;
    }
  }
  if (quote != 0) {
    throw Failure(Fault::invalidArguments,
                  fmt::format("The `via` command lacks a closing {}. Add it.", quote));
  }
  if (words.empty() || words.front().empty()) {
    throw Failure(Fault::invalidArguments,
                  "The `via` command is empty. Give one such as \"ssh HOST\".");
  }
  return words;
}

}  // namespace lockstep::far
