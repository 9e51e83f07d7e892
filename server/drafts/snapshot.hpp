#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/drafts/base.hpp"
#include "server/drafts/overlay.hpp"
#include "workspace/checkpoints/baseline.hpp"

namespace lockstep::drafts {

/// The tracked files and folders at a draft's start. It stays on disk, and is read a folder at a
/// time, so it costs a draft no memory. For one thread at a time.
///
/// The file holds a header line; the copies and the folders' listings; `Facts` as JSON; and the
/// root's entry, whose stamp is where the JSON begins. A listing is its entries, sorted by name.
class Snapshot {
 public:
  /// The file holds these as numbers, so add at the end.
  enum class Source : uint8_t { folder, git, copy, sensitive, notKept };

  struct Entry {
    std::string name;
    Source source = Source::notKept;
    /// As `lstat` gives it.
    uint32_t mode = 0;
    /// Of the file's bytes, or of the folder's listing.
    uint32_t size = 0;
    /// Their offset in this file. For a blob, which of `Facts::objectFolders` has it.
    uint32_t where = 0;
    git::ObjectId id;
    /// A folder's inode. For a file, `digestOfStamp`, or 0 if no stamp proves it unchanged.
    uint64_t stamp = 0;

    bool isFolder() const { return source == Source::folder; }
    /// A file whose bytes can be had.
    bool isKept() const { return source == Source::git || source == Source::copy; }
  };
  using Listing = std::vector<Entry>;

  struct Facts {
    /// By the clock that stamps files.
    int64_t startedAt = 0;
    /// The root, and then each git directory outside it.
    std::vector<Path> targets;
    /// The working tree that the root is a part of.
    std::optional<Path> enclosing;
    std::vector<Path> objectFolders;
    /// The user's own patterns.
    std::vector<std::string> sensitive;
  };

  /// `unsaved` stands in for the baseline's files. This adds the `objectFolders`.
  static void write(const Path& draftFolder, const checkpoints::Baseline& baseline,
                    const Files& unsaved, Facts facts);
  static std::vector<Overlay> overlaysOf(const Path& draftFolder, const Facts& facts);
  static uint64_t digestOfStamp(const tree::Stamp& stamp);
  /// Nothing if it is damaged.
  static std::optional<Listing> parseListing(std::string_view bytes);
  static const Entry* findIn(const Listing& listing, std::string_view name);

  explicit Snapshot(const Path& draftFolder);

  const Facts& facts() const { return facts_; }
  const std::vector<Overlay>& overlays() const { return overlays_; }
  const Entry& root() const { return root_; }
  /// Empty unless it is a folder.
  Listing list(const Entry& folder) const;
  std::optional<Entry> find(std::string_view path) const;
  /// Each file at or below the entry.
  void forEachFile(const Entry& entry, const std::string& path,
                   const std::function<void(const std::string&, const Entry&)>& visit) const;

  /// Nothing if they were not kept, or if git no longer has them.
  std::optional<std::string> bytesOf(const Entry& file);
  /// Whether the folder's entry of that name, which has this stamp, is still that file.
  bool isUnchanged(const Entry& file, const tree::Folder& folder, const tree::Stamp& stamp);
  /// Frees what reading from git has loaded.
  void closeRepositories() { repositories_.clear(); }

 private:
  std::string readAt(uint64_t offset, uint64_t size) const;
  [[noreturn]] void throwDamaged() const;

  Path path_;
  Fd file_;
  uint64_t size_ = 0;
  Facts facts_;
  std::vector<Overlay> overlays_;
  Entry root_;
  std::map<Path, std::shared_ptr<git::Repository>> repositories_;
};

/// From bytes and a mode as `lstat` gives it, and back.
workspace::Content contentWith(std::string bytes, uint32_t mode);
uint32_t modeOfContent(const workspace::Content& content);

}  // namespace lockstep::drafts
