#include "server/commands/hint_words.hpp"

#include <algorithm>
#include <array>

#include "server/secrets/tokens.hpp"

namespace lockstep::commands {

bool mentions(std::string_view text, std::initializer_list<std::string_view> phrases) {
  return std::ranges::any_of(phrases, [&](std::string_view phrase) {
    return text.find(phrase) != std::string_view::npos;
  });
}

bool mentionsWord(std::string_view text, std::initializer_list<std::string_view> words) {
  const auto isInWord = [&](size_t at) {
    return at < text.size() && (secrets::isLetterOrDigit(text[at]) || text[at] == '_');
  };
  return std::ranges::any_of(words, [&](std::string_view word) {
    size_t at = text.find(word);
    while (at != std::string_view::npos &&
           ((at > 0 && isInWord(at - 1)) || isInWord(at + word.size()))) {
      at = text.find(word, at + 1);
    }
    return at != std::string_view::npos;
  });
}

void suggest(std::vector<std::string>& list, const std::string& item) {
  if (list.size() < mostSuggestions && std::ranges::find(list, item) == list.end()) {
    list.push_back(item);
  }
}

bool onlyShows(const policy::Script& script) {
  const auto shows = [](const policy::SimpleCommand& simple) {
    constexpr auto viewers = std::to_array<std::string_view>(
        {"cat", "grep", "rg", "head", "tail", "sed", "awk", "sort", "uniq", "wc", "cut", "find",
         "xargs", "ls", "cd", "echo", "true"});
    const bool showsHistory = simple.words.size() > 1 && simple.words[0] == "git" &&
                              mentions(simple.words[1], {"log", "show", "diff", "grep", "blame"});
    return simple.words.empty() || showsHistory || std::ranges::count(viewers, simple.words[0]) > 0;
  };
  return std::ranges::all_of(script.commands, shows);
}

}  // namespace lockstep::commands
