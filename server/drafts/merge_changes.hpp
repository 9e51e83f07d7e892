#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "server/review/net_change.hpp"

/// A draft's changes, as they are shown, chosen and handed over for a merge. Everything here
/// blocks.
namespace lockstep::drafts {

/// Each leads from the draft's base to its own version. `from` names the old path of a moved file,
/// whose deletion is among them too.
using Changes = std::vector<review::NetChange>;

/// Sets `from` for the moves that are logged, and for files that left one path and have the same
/// content at another.
void findMoves(Changes& changes, const review::ChangesByPath& logged);

/// As `session/diff` has them. It puts both sides in the store.
std::vector<review::FileView> viewsOf(const Changes& changes, checkpoints::Store& store,
                                      const workspace::Roots& roots);

struct Choice {
  /// A file or a folder, as the log spells it.
  std::optional<std::string> path;
  std::optional<std::vector<std::string>> hunks;
};

struct Chosen {
  Changes changes;
  /// The files that it has only some hunks of.
  std::vector<std::string> partly;
};

/// Both ends of a move go together. Throws `notFound` for a hunk that is not among them.
Chosen choose(const Changes& changes, const Choice& choice);

/// The file through which changes pass between a draft's process and a window.
Path changesFile(const Path& draftFolder, const std::string& id);
/// Throws `tooLarge` if they hold more than one merge may.
void saveChanges(const Path& file, const Changes& changes, Durability durability);
Changes loadChanges(const Path& file);

/// With line breaks spelt out, as a file's name may have them.
std::string onOneLine(std::string_view text);
/// "a, b and 3 more".
std::string listBriefly(const std::vector<std::string>& items, std::string_view separator = ", ");

}  // namespace lockstep::drafts
