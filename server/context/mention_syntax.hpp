#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// How `@` mentions are written. Nothing here looks at files.
namespace lockstep::context {

inline constexpr size_t mostMentionsRead = 1000;
inline constexpr size_t longestMention = 4096;

inline constexpr std::string_view diffMention = "diff";
inline constexpr std::string_view diagnosticsMention = "diagnostics";
/// Followed by a mention, it makes a URI for what is not simply a file or a folder.
inline constexpr std::string_view mentionScheme = "lockstep:";

/// What one `@` may name, with less and less of the punctuation that follows it.
using Readings = std::vector<std::string>;

/// Each `@word` or `@"some words"` that starts a word outside a fenced block of code, once.
std::vector<Readings> parseMentions(std::string_view text);
/// With the `@`, and in quotes if it needs them. The name must have no line break.
std::string writeMention(std::string_view name);

/// `path:12`, `path:12-20`, `path#L12-L20` or `path#symbol`.
struct FilePart {
  std::string path;
  /// From 1, unless there is a symbol.
  size_t firstLine = 0;
  size_t lastLine = 0;
  std::string symbol;

  static std::optional<FilePart> parse(std::string_view name);
};

}  // namespace lockstep::context
