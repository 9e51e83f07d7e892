#pragma once

#include "workspace/checkpoints/checkout.hpp"
#include "workspace/checkpoints/version.hpp"

namespace lockstep::checkpoints {

/// A file as a scan finds it.
struct ScannedFile {
  const tree::Folder& folder;
  const std::string& name;
  const std::string& path;
  tree::Stamp stamp;
  bool sensitive = false;
  /// Found by the first scan, rather than changed.
  bool initial = false;
  /// Take the file for its committed blob, unread. The caller has the index confirm that later.
  bool presumeCommitted = false;
  /// The blob that the checkout's HEAD has at this path.
  std::optional<git::ObjectId> committed;
  Checkout* checkout = nullptr;
};

/// Secures the bytes of files: as a reference if git has committed them, else as a copy.
class Capturer {
 public:
  Capturer(std::shared_ptr<Spool> spool, uint64_t fileLimit)
      : spool_(std::move(spool)), fileLimit_(fileLimit) {}

  /// Nothing if the file has gone meanwhile.
  std::optional<Version> capture(const ScannedFile& file) const;
  /// The same, but if the file was written since its stamp was taken, renews that and reads again.
  /// A save is known by its stamp, so the saved bytes must not go with that of the emptied file.
  std::optional<Version> captureLatest(ScannedFile& file) const;
  /// For bytes that are already in hand.
  Version copyOf(std::string_view bytes, uint32_t mode) const;

  /// Stands for a file whose bytes are not kept. It changes when the file is written.
  static Version lost(const tree::Stamp& stamp, Loss loss);

 private:
  bool hasRoomFor(const ScannedFile& file) const;

  std::shared_ptr<Spool> spool_;
  uint64_t fileLimit_;
};

}  // namespace lockstep::checkpoints
