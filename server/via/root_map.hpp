#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"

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
/// has no counterpart, nor has one that a link on this machine leads out of those folders.
class RootMap {
 public:
  /// With no pairs, each folder has the same path on both sides.
  explicit RootMap(std::vector<FolderPair> pairs) : pairs_(std::move(pairs)) {}

  /// False if no pair covers it.
  bool addRoot(const Path& local);
  void removeRoot(const Path& local);
  /// What the far side is to resolve, and its answers, in the same order.
  std::vector<std::string> farFolders() const;
  void setResolved(const std::vector<std::string>& folders, const std::vector<Path>& real);
  std::vector<std::string> farRootUris() const;

  std::optional<std::string> toFar(const std::string& uri) const;
  std::optional<std::string> toLocal(const std::string& uri) const;

  /// An open document keeps the editor's own spelling, and is looked up without touching the disk.
  std::optional<std::string> share(const std::string& localUri);
  void unshare(const std::string& localUri);
  /// These know only the shared documents.
  const std::string* sharedAs(const std::string& localUri) const;
  const std::string* sharedFrom(const std::string& farUri) const;
  /// Whether it is in a root, shared or not.
  bool covers(const std::string& localUri) const { return locate(localUri).has_value(); }

 private:
  struct Root {
    Path local;
    Path real;
    std::string wanted;
    /// Empty until it is known.
    Path far;
  };

  std::optional<Path> locate(const std::string& localUri) const;

  std::vector<FolderPair> pairs_;
  std::vector<Root> roots_;
  std::map<std::string, std::string> farByLocal_;
  std::map<std::string, std::string> localByFar_;
};

}  // namespace lockstep::via
