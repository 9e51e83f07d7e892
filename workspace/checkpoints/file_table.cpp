#include "workspace/checkpoints/file_table.hpp"

#include <algorithm>
#include <utility>

namespace lockstep::checkpoints {

uint32_t modeOf(const tree::Stamp& stamp) {
  return stamp.kind() == tree::Kind::link ? linkMode : fileType | (stamp.mode & permissionBits);
}

TrackedFile FileTable::unpack(const Packed& packed) const {
  const tree::Stamp& stamp = packed.stamp;
  if (packed.other) return {stamp, *packed.other, packed.racy};
  return {stamp,
          {.id = packed.blob,
           .mode = modeOf(stamp),
           .size = stamp.size,
           .repository = repository_,
           .writtenAt = stamp.changed},
          packed.racy};
}

std::optional<TrackedFile> FileTable::find(std::string_view name) const {
  const auto found = files_.find(name);
  return found == files_.end() ? std::nullopt : std::optional(unpack(found->second));
}

bool FileTable::anyName(bool (*isWanted)(std::string_view)) const {
  return std::ranges::any_of(files_, [&](const auto& file) { return isWanted(file.first); });
}

void FileTable::put(std::string_view name, TrackedFile file) {
  if (!repository_) repository_ = file.version.repository;
  Packed packed{file.stamp, file.version.id, file.racy};
  // One that git does not have must not take on a repository that is set later.
  if (!repository_ || unpack(packed).version != file.version)
    packed.other = std::make_unique<Version>(std::move(file.version));
  // A scan adds them in order.
  files_.insert_or_assign(files_.end(), std::string(name), std::move(packed));
}

void FileTable::erase(std::string_view name) {
  if (const auto found = files_.find(name); found != files_.end()) files_.erase(found);
}

}  // namespace lockstep::checkpoints
