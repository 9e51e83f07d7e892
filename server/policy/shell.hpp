#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lockstep::policy {

struct SimpleCommand {
  /// With quoting removed, leading assignments included.
  std::vector<std::string> words;
  /// It redirects output to a file.
  bool writesFile = false;
  /// "|", "&&", "||" or "&". Empty at the end of a list.
  std::string followedBy;
  /// Its bytes in the text, redirections included.
  size_t begin = 0;
  size_t end = 0;
};

struct Script {
  /// Every command of its pipelines and lists. If it is not `understood`, those that could be seen.
  std::vector<SimpleCommand> commands;
  /// False if the shell could run something that `commands` does not show.
  bool understood = true;
  /// False if it has subshells, here documents or compound commands, so that `followedBy` does not
  /// tell what runs after what.
  bool flat = true;
};

/// Whether it is a wrapper such as `env` or `sudo`.
bool runsItsArguments(std::string_view program);

/// Reads words, quotes, redirections, comments and `| && || ; &`. Expansions, subshells, here
/// documents, compound commands and nested shells are not understood.
Script parseShell(std::string_view text);

}  // namespace lockstep::policy
