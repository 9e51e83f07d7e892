#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "server/policy/shell.hpp"

namespace lockstep::commands {

inline constexpr size_t mostSuggestions = 5;

bool mentions(std::string_view text, std::initializer_list<std::string_view> phrases);
/// As a word of its own: "enotfound" is also part of "filenotfounderror".
bool mentionsWord(std::string_view text, std::initializer_list<std::string_view> words);
/// Adds the item, unless the list has it or is full.
void suggest(std::vector<std::string>& list, const std::string& item);
/// Whether it only prints files, as `cat` and `grep` do, so that errors in its output are not its
/// own.
bool onlyShows(const policy::Script& script);

}  // namespace lockstep::commands
