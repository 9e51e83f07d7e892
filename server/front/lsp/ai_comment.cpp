#include "server/front/lsp/ai_comment.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace lockstep::lsp {

std::optional<std::string> requestInComment(std::string_view line) {
  constexpr std::string_view marker = "ai:";
  constexpr auto openers =
      std::to_array<std::string_view>({"//", "#", "--", "/*", "(*", "{-", "%"});
  // These open a comment only at the start of a line: elsewhere they are code.
  constexpr auto lineOpeners =
      std::to_array<std::string_view>({";", ";;", ";;;", "*", "/**", "\"", "'", "!"});
  constexpr auto closers = std::to_array<std::string_view>({"*/", "-->", "*)", "-}", "#}", "*/}"});

  const std::string lower = asciiLower(line);
  for (size_t at = lower.find(marker); at != std::string::npos; at = lower.find(marker, at + 1)) {
    const std::string_view before = trim(line.substr(0, at));
    const bool commented =
        std::any_of(openers.begin(), openers.end(),
                    [&](auto one) { return before.ends_with(one); }) ||
        std::find(lineOpeners.begin(), lineOpeners.end(), before) != lineOpeners.end() ||
        before.ends_with(" ;") || before.ends_with(" ;;");
    if (!commented) continue;
    std::string_view request = trim(line.substr(at + marker.size()));
    for (const std::string_view closer : closers) {
      if (request.ends_with(closer))
        request = trim(request.substr(0, request.size() - closer.size()));
    }
    if (!request.empty()) return std::string(request);
  }
  return std::nullopt;
}

}  // namespace lockstep::lsp
