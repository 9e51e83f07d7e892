#pragma once

#include <algorithm>
#include <cctype>
#include <set>
#include <span>
#include <string_view>

namespace lockstep::workspace {

/// The different names and numbers in these lines.
inline std::set<std::string_view> wordsIn(std::span<const std::string_view> lines) {
  const auto isOfWord = [](unsigned char byte) {
    return byte >= 0x80 || byte == '_' || std::isalnum(byte) != 0;
  };
  std::set<std::string_view> words;
  for (const std::string_view line : lines) {
    for (auto end = line.begin(); end != line.end();) {
      const auto start = std::find_if(end, line.end(), isOfWord);
      end = std::find_if_not(start, line.end(), isOfWord);
      if (start != end) words.emplace(start, end);
    }
  }
  return words;
}

}  // namespace lockstep::workspace
