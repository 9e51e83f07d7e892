#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>

#include "server/drafts/overlay.hpp"
#include "workspace/tree/folder.hpp"

namespace lockstep::drafts {

/// The upper layer of the workspace's overlay, read beside the mount. It alone says what the draft
/// has done, so nothing that the user does meanwhile can pass for that.
///
/// Deleting a file leaves no whiteout if the user has deleted it too. So once the real path differs
/// from the snapshot, it is *pinned*: from then on, what the upper layer lacks at or below that
/// path, the draft has deleted. The file `pinned` lists them after a header line, as "p PATH" and
/// NUL, with "l PATH" for each file there that could not be restored.
class Upper {
 public:
  enum class Has {
    /// So the draft has what the snapshot does.
    nothing,
    deleted,
    file,
    folder,
  };

  Upper(const Path& draftFolder, Overlay overlay);

  const Overlay& overlay() const { return overlay_; }
  /// No process has had the draft before.
  bool isNew() const { return isNew_; }
  std::optional<tree::Folder> open(std::string_view folder) const;
  Has at(std::string_view path) const;

  bool isPinned(std::string_view path) const;
  bool isLost(std::string_view path) const { return lost_.contains(path); }
  void notePinned(const std::string& path) { note('p', path, pinned_); }
  void noteLost(const std::string& path) { note('l', path, lost_); }

  /// Has the overlay copy a folder up, without its entries, and gives that copy.
  tree::Folder copyUp(std::string_view folder) const;
  /// Keeps the real workspace from showing at or below the path. True if that was not so already;
  /// it then holds from the next `forgetLookups`.
  bool seal(const std::string& path) const;

 private:
  struct Found {
    Has has = Has::nothing;
    /// Something above the path hides the lower layers.
    bool covered = false;
  };
  using Paths = std::set<std::string, std::less<>>;

  Found find(std::string_view path) const;
  void note(char type, const std::string& path, Paths& into);

  Overlay overlay_;
  Fd log_;
  bool isNew_ = false;
  Paths pinned_;
  Paths lost_;
};

/// Replaces an entry of the folder in one step, with a mode as `lstat` gives it. `stillWanted` is
/// asked at the last moment. False if a folder has that name.
bool placeFile(const tree::Folder& folder, const std::string& name, std::string_view bytes,
               uint32_t mode, const std::function<bool()>& stillWanted = {});

}  // namespace lockstep::drafts
