#include "base/shell_word.hpp"

namespace lockstep {

std::string asShellWord(std::string_view word) {
  constexpr std::string_view plain =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-=./:@";
  if (!word.empty() && word.find_first_not_of(plain) == std::string_view::npos)
    return std::string(word);
  std::string quoted = "'";
  for (const char symbol : word) {
    if (symbol == '\'') quoted += "'\\'";
    quoted += symbol;
  }
  return quoted + "'";
}

}  // namespace lockstep
