#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::extensions {

/// A Markdown file that may start with YAML between two lines of `---`.
struct MarkdownFile {
  /// The top-level scalars, each on one line.
  std::map<std::string, std::string> fields;
  std::string body;

  /// Never fails. Files in the wild are often not valid YAML, as in `description: Use when: …`, and
  /// a strict parser would lose them.
  static MarkdownFile parse(std::string_view text);
};

/// Splits at white space. Quotes keep words together.
std::vector<std::string> wordsOfArguments(std::string_view text);

/// Replaces `$ARGUMENTS` with the arguments, and `$1` to `$9` with their words; quotes keep words
/// together. If the template has no placeholder, the arguments are appended.
std::string fillTemplate(std::string_view body, std::string_view arguments);

}  // namespace lockstep::extensions
