#include "server/policy/shell.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

namespace lockstep::policy {
namespace {

constexpr auto reservedWords = std::to_array<std::string_view>(
    {"if", "then", "elif", "else", "fi", "for", "while", "until", "do", "done", "case", "esac",
     "select", "function", "coproc", "!", "[["});
// These run text as code, or change what a later word means.
constexpr auto evaluatingBuiltins =
    std::to_array<std::string_view>({"eval", "source", ".", "alias", "trap", "hash", "enable"});
constexpr auto shellNames = std::to_array<std::string_view>({"sh", "bash", "zsh", "dash", "ksh"});

template <typename Words>
bool isAmong(std::string_view word, const Words& words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

bool isNumber(std::string_view word) {
  return !word.empty() && word.find_first_not_of("0123456789") == std::string_view::npos;
}

class ShellParser {
 public:
  explicit ShellParser(std::string_view text) : rest_(text) {}

  Script parse() && {
    const size_t size = rest_.size();
    while (!rest_.empty()) {
      const size_t from = size - rest_.size();
      const bool belongs = continuesCommand();
      step();
      if (!belongs) continue;
      if (command_.end == 0) command_.begin = from;
      command_.end = size - rest_.size();
    }
    endCommand();
    return std::move(script_);
  }

 private:
  enum class Target { none, input, output, descriptor };

  char take() {
    const char symbol = rest_.front();
    rest_.remove_prefix(1);
    return symbol;
  }

  bool takeIf(char symbol) {
    const bool there = rest_.starts_with(symbol);
    if (there) rest_.remove_prefix(1);
    return there;
  }

  /// Whether what comes next is part of a word or a redirection.
  bool continuesCommand() const {
    if (rest_.starts_with('#')) return word_.has_value();
    return !rest_.starts_with("\\\n") &&
           std::string_view(" \t\n;&|()`").find(rest_.front()) == std::string_view::npos;
  }

  std::string& word() { return word_ ? *word_ : word_.emplace(); }

  void step() {
    const char symbol = take();
    switch (symbol) {
      case ' ':
      case '\t': endWord(); break;
      case '\'': readSingleQuoted(); break;
      case '"': readDoubleQuoted(); break;
      case '\\':
        if (!takeIf('\n') && !rest_.empty()) word() += take();
        break;
      case '<':
      case '>': readRedirection(symbol); break;
      case '(':
      case ')':
      case '`':
        script_.understood = script_.flat = false;
        endCommand();
        break;
      case '&':
      case '|': endCommand(std::string(takeIf(symbol) ? 2 : 1, symbol)); break;
      case ';':
      case '\n': endCommand(); break;
      default: readPlain(symbol);
    }
  }

  void readPlain(char symbol) {
    if (symbol == '#' && !word_) {
      rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
      return;
    }
    const bool braces = symbol == '{' && !rest_.starts_with('}');
    if (symbol == '$' || symbol == '\0' || braces) script_.understood = false;
    word() += symbol;
  }

  void readSingleQuoted() {
    const size_t end = std::min(rest_.find('\''), rest_.size());
    word() += rest_.substr(0, end);
    rest_.remove_prefix(end);
    if (!takeIf('\'')) script_.understood = false;
  }

  void readDoubleQuoted() {
    std::string& text = word();
    while (!rest_.empty() && rest_.front() != '"') {
      const char symbol = take();
      if (symbol == '$' || symbol == '`') script_.understood = false;
      if (symbol == '\\' && takeIf('\n')) continue;
      const bool escapes = symbol == '\\' && rest_.substr(0, 1).find_first_of("\"\\$`") == 0;
      text += escapes ? take() : symbol;
    }
    if (!takeIf('"')) script_.understood = false;
  }

  void readRedirection(char symbol) {
    if (word_ && isNumber(*word_) && target_ == Target::none) word_.reset();
    endWord();
    if (target_ != Target::none || (symbol == '<' && takeIf('<')))
      script_.understood = script_.flat = false;
    target_ = symbol == '>' || takeIf('>') ? Target::output : Target::input;
    if (takeIf('&')) {
      target_ = Target::descriptor;
    } else if (symbol == '>' && !takeIf('>')) {
      takeIf('|');
    }
  }

  void endWord() {
    if (!word_) return;
    std::string text = std::move(*word_);
    word_.reset();
    const Target target = std::exchange(target_, Target::none);
    if (target == Target::none) {
      command_.words.push_back(std::move(text));
    } else if (target != Target::input && text != "/dev/null") {
      const bool duplicates = target == Target::descriptor && (isNumber(text) || text == "-");
      command_.writesFile = command_.writesFile || !duplicates;
    }
  }

  void endCommand(std::string followedBy = {}) {
    endWord();
    if (std::exchange(target_, Target::none) != Target::none) script_.understood = false;
    if (hidesCommands(command_.words)) script_.understood = false;
    if (!command_.words.empty() &&
        (command_.words[0] == "{" || isAmong(command_.words[0], reservedWords))) {
      script_.flat = false;
    }
    if (!command_.words.empty() || command_.writesFile) {
      command_.followedBy = std::move(followedBy);
      script_.commands.push_back(std::move(command_));
    }
    command_ = {};
  }

  static bool hidesCommands(const std::vector<std::string>& words) {
    const auto program = std::find_if(words.begin(), words.end(), [](const std::string& word) {
      return word.find('=') == std::string::npos && word != "command" && word != "builtin";
    });
    if (program == words.end()) return false;
    const bool globbed = *program != "[" && program->find_first_of("*?[") != std::string::npos;
    if (globbed || isAmong(*program, reservedWords) || isAmong(*program, evaluatingBuiltins)) {
      return true;
    }
    // A shell is understood only when it is given a script's name, as any other program might be.
    const auto nameOf = [](const std::string& word) { return word.substr(word.rfind('/') + 1); };
    for (auto at = program; at != words.end(); ++at) {
      if (!isAmong(nameOf(*at), shellNames)) continue;
      if (at + 1 == words.end()) return at == program || runsItsArguments(nameOf(*program));
      if (at[1].starts_with('-') || at[1].starts_with("/dev/")) return true;
    }
    return false;
  }

  std::string_view rest_;
  Script script_;
  SimpleCommand command_;
  std::optional<std::string> word_;
  Target target_ = Target::none;
};

}  // namespace

bool runsItsArguments(std::string_view program) {
  constexpr std::string_view wrappers =
      " builtin command do doas elif else env exec find if ionice nice nohup setsid stdbuf sudo "
      "then time timeout until watch while xargs ! { ";
  return wrappers.find(fmt::format(" {} ", program)) != std::string_view::npos;
}

Script parseShell(std::string_view text) { return ShellParser(text).parse(); }

}  // namespace lockstep::policy
