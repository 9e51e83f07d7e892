#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "workspace/text/diff.hpp"

namespace lockstep::edits {

/// Who made a version of a file, as a conversation sees it.
enum class Author {
  /// The model's own patches.
  agent,
  /// The model's commands. Nobody was asked, so a line that one reformats stays whose it was.
  command,
  /// An undo or a `tool/call`, which is neither the model's work nor typing.
  request,
  /// The user, or some program of theirs.
  user,
};

/// Follows who wrote each line of one file, from version to version, in order to tell when a patch
/// would destroy the user's work. It diffs, so use it off the loop.
class Authorship {
 public:
  /// `before` is the last call's `after`. `turn` names the turn during which the change was made,
  /// and is 0 if it was made between turns.
  void advance(std::string_view before, std::string_view after, Author author, int64_t turn);

  /// What is wrong with changing the latest version to `after`, as a clause such as "would rewrite
  /// line 3, which you changed after sending the prompt".
  std::optional<std::string> objection(std::string_view latest, std::string_view after,
                                       int64_t turn) const;

 private:
  struct Mark {
    int64_t typedInTurn = 0;
    bool byAgent = false;
    /// The user added it in the middle of the agent's text.
    bool amends = false;
  };

  /// A line of the agent's that the user took away, and the lines that are now in its place.
  struct Correction {
    std::string text;
    workspace::LineSpan place;

    bool isReversedBy(const workspace::LineChange& change, const workspace::Lines& after) const;
  };

  void carryCorrections(const std::vector<workspace::LineChange>& changes,
                        const workspace::Lines& after);

  std::vector<Mark> marks_;
  std::vector<Correction> corrections_;
};

}  // namespace lockstep::edits
