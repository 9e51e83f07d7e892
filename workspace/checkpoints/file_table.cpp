#include "workspace/checkpoints/file_table.hpp"

#include <algorithm>
#include <utility>

namespace lockstep::checkpoints {
namespace {

/// What `Slot::nameAt` can hold.
constexpr uint32_t lastNameOffset = (1U << 30) - 1;

}  // namespace

uint32_t modeOf(const tree::Stamp& stamp) {
  return stamp.kind() == tree::Kind::link ? linkMode : fileType | (stamp.mode & permissionBits);
}

size_t FileTable::positionOf(std::string_view name) const {
  if (slots_.empty() || nameOf(slots_.back()) < name) return slots_.size();
  const auto isBefore = [&](const Slot& slot) { return nameOf(slot) < name; };
  return static_cast<size_t>(std::ranges::partition_point(slots_, isBefore) - slots_.begin());
}

TrackedFile FileTable::unpack(const Slot& slot) const {
  return {slot.stamp,
          {.id = slot.blob,
           .mode = modeOf(slot.stamp),
           .size = slot.stamp.size,
           .repository = repository_,
           .writtenAt = slot.stamp.changed},
          slot.racy == 1};
}

std::optional<TrackedFile> FileTable::find(std::string_view name) const {
  if (const auto other = others_.find(name); other != others_.end()) return other->second;
  const size_t at = positionOf(name);
  if (at == slots_.size() || slots_[at].filled == 0 || nameOf(slots_[at]) != name)
    return std::nullopt;
  return unpack(slots_[at]);
}

bool FileTable::anyName(bool (*isWanted)(std::string_view)) const {
  const auto holdsOne = [&](const Slot& slot) {
    return slot.filled == 1 && isWanted(nameOf(slot));
  };
  return std::ranges::any_of(slots_, holdsOne) ||
         std::ranges::any_of(others_, [&](const auto& file) { return isWanted(file.first); });
}

void FileTable::forEach(const Visit& visit) const {
  auto other = others_.begin();
  for (const Slot& slot : slots_) {
    if (slot.filled == 0) continue;
    const std::string name(nameOf(slot));
    for (; other != others_.end() && other->first < name; ++other)
      visit(other->first, other->second);
    visit(name, unpack(slot));
  }
  for (; other != others_.end(); ++other) visit(other->first, other->second);
}

void FileTable::put(std::string_view name, TrackedFile file) {
  erase(name);
  if (!repository_) repository_ = file.version.repository;
  Slot slot{.stamp = file.stamp, .blob = file.version.id, .racy = file.racy ? 1U : 0U, .filled = 1};
  const bool fits = repository_ && unpack(slot).version == file.version;
  const size_t at = positionOf(name);
  if (fits && at < slots_.size() && nameOf(slots_[at]) == name) {
    slot.nameAt = slots_[at].nameAt;
    slots_[at] = slot;
  } else if (fits && at == slots_.size() && names_.size() <= lastNameOffset) {
    slot.nameAt = names_.size() & lastNameOffset;
    names_.append(name).push_back('\0');
    slots_.push_back(slot);
  } else {
    others_.emplace(name, std::move(file));
  }
}

void FileTable::erase(std::string_view name) {
  if (const auto other = others_.find(name); other != others_.end()) others_.erase(other);
  const size_t at = positionOf(name);
  if (at < slots_.size() && nameOf(slots_[at]) == name) slots_[at].filled = 0;
}

void FileTable::shrink() {
  slots_.shrink_to_fit();
  names_.shrink_to_fit();
}

}  // namespace lockstep::checkpoints
