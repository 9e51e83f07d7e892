#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"

/// The kernel's overlay file system. Where there is none, `requireOverlays` and `enterOverlays`
/// throw, so nothing else here is reached.
namespace lockstep::drafts {

/// One folder of the user's, and the layers that a draft lays on it.
struct Overlay {
  Path target;
  Path folder;

  /// What the draft has written.
  Path upper() const { return folder / "upper"; }
  Path work() const { return folder / "work"; }
  /// Read-only, between the upper layer and the real folder: git's state at the draft's start.
  Path start() const { return folder / "start"; }
  /// In the draft's process, a read-only way to the real folder. Elsewhere it is empty.
  Path real() const { return folder / "real"; }

  /// The same place in one of the layers.
  Path within(const Path& layer, const Path& path) const {
    return path == target ? layer : layer / path.lexically_relative(target);
  }
};

/// Throws `unsupported` for what is known to keep this overlay from working.
void requireOverlays(const Overlay& overlay);

/// Moves this process, which must have one thread, into namespaces where `readOnly` cannot be
/// written and each overlay is mounted.
void enterOverlays(std::vector<Overlay> overlays, const std::optional<Path>& readOnly);

/// While it lives, this thread has the two capabilities that the process keeps in its own user
/// namespace: for `forgetLookups`, and to write in the user's read-only folders.
class Privilege {
 public:
  Privilege();
  Privilege(const Privilege&) = delete;
  Privilege& operator=(const Privilege&) = delete;
  ~Privilege();
};

/// An overlay goes on showing what it has looked up before, whatever has changed in its layers.
/// This makes it look again, except at files and folders that are in use.
void forgetLookups(const Path& target);

/// These are for the folders of a layer. An opaque folder hides all that lower layers have there,
/// and a whiteout hides one name.
bool isOpaque(int folder);
void makeOpaque(int folder);
void makeWhiteout(int folder, const std::string& name);

}  // namespace lockstep::drafts
