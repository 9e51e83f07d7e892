#include "server/edits/printed_files.hpp"

#include <algorithm>
#include <array>

#include "server/policy/shell.hpp"

namespace lockstep::edits {
namespace {

struct Printer {
  std::string_view program;
  /// Its first operand is a script or a pattern.
  bool takesScript = false;
  /// With any of these short options it prints no lines.
  std::string_view silentOptions;
};

constexpr std::array<Printer, 7> printers = {{{"cat"},
                                              {"nl"},
                                              {"head"},
                                              {"tail"},
                                              {"sed", true, "i"},
                                              {"grep", true, "clLq"},
                                              {"rg", true, "clq"}}};

std::vector<std::string> operandsPrinted(const policy::SimpleCommand& command) {
  const auto* printer = std::ranges::find(printers, command.words.front(), &Printer::program);
  if (printer == printers.end() || command.writesFile) return {};
  std::vector<std::string> operands;
  for (auto word = command.words.begin() + 1; word != command.words.end(); ++word) {
    if (!word->starts_with('-')) {
      operands.push_back(*word);
    } else if (word->find_first_of(printer->silentOptions) != std::string::npos) {
      return {};
    }
  }
  if (printer->takesScript && !operands.empty()) operands.erase(operands.begin());
  return operands;
}

}  // namespace

std::vector<std::string> filesPrintedBy(std::string_view command) {
  constexpr size_t mostFiles = 100;
  const policy::Script script = policy::parseShell(command);
  if (!script.understood || !script.flat) return {};
  std::vector<std::string> files;
  for (const policy::SimpleCommand& one : script.commands) {
    if (one.words.empty()) continue;
    if (one.words.front() == "cd" || one.words.front() == "pushd") break;
    const std::vector<std::string> operands = operandsPrinted(one);
    files.insert(files.end(), operands.begin(), operands.end());
    if (one.followedBy == "||") break;
  }
  files.resize(std::min(files.size(), mostFiles));
  return files;
}

}  // namespace lockstep::edits
