#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"
#include "server/edits/locator.hpp"

/// `lockstep serve --via`: stands between an editor and a server on another machine.
namespace lockstep::via {

/// One `--map`.
struct FolderPair {
  Path local;
  /// As it was written. The far side resolves it.
  std::string remote;

  /// Splits `LOCAL=REMOTE` at the first `=` that `/`, `~` or `.` follows, else at the first. Throws
  /// `invalidArguments` unless LOCAL is absolute and there is a REMOTE.
  static FolderPair parse(std::string_view text);
};

/// Turns the URIs of the editor's workspace folders into the far side's, and back. Any other file
/// has no counterpart, nor has a sensitive one, or one that a link on this machine leads out of
/// those folders.
class RootMap {
 public:
  /// With no pairs, each folder has the same path on both sides.
  explicit RootMap(std::vector<FolderPair> pairs) : pairs_(std::move(pairs)) {}

  /// Says which files are sensitive.
  void protect(const edits::Locator& locator);
  /// False if no pair covers it.
  bool addRoot(const Path& local);
  void removeRoot(const Path& local);
  /// What the far side is to resolve, and its answers, in the same order.
  std::vector<std::string> farFolders() const;
  void setResolved(const std::vector<std::string>& folders, const std::vector<Path>& real);
  std::vector<std::string> farRootUris() const;

  std::optional<std::string> toFar(const std::string& uri) const;
  std::optional<std::string> toLocal(const std::string& uri) const;
  /// The same for a file that the editor may open, and so share, at the far side's wish. Its name
  /// must not even suggest a secret.
  std::optional<std::string> toOpen(const std::string& uri) const;

  /// An open document keeps the editor's own spelling, and is looked up without touching the disk.
  std::optional<std::string> share(const std::string& localUri);
  void unshare(const std::string& localUri);
  /// These know only the shared documents.
  const std::string* sharedAs(const std::string& localUri) const;
  const std::string* sharedFrom(const std::string& farUri) const;

  /// Where the links on this machine lead now. Empty if nowhere.
  static Path realPathOf(const std::string& localUri);
  /// Whether the far side may know of it, shared or not.
  bool holds(const Path& real) const;
  bool covers(const std::string& localUri) const { return holds(realPathOf(localUri)); }

 private:
  struct Root {
    Path local;
    Path real;
    std::string wanted;
    /// Empty until it is known.
    Path far;
    /// One that is added later may be missing there, which must not stop a reconnection.
    bool mustExist = false;
  };

  void place(Root& root) const;
  void rootsChanged();

  std::vector<FolderPair> pairs_;
  std::vector<Root> roots_;
  /// The far side's answers about `farFolders`. Empty before the first connection.
  std::map<std::string, Path> resolved_;
  std::optional<edits::Locator> locator_;
  std::map<std::string, std::string> farByLocal_;
  std::map<std::string, std::string> localByFar_;
};

}  // namespace lockstep::via
