#include "workspace/disk/disk_write.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/failure.hpp"

namespace lockstep::workspace {
namespace {

/// How many files are held open and leased while their folders are synced.
constexpr size_t guardedAtOnce = 32;

bool canGiveOwner(const struct stat& status) {
  if (::geteuid() == 0) return true;
  if (status.st_uid != ::geteuid()) return false;
  std::vector<gid_t> groups(static_cast<size_t>(std::max(::getgroups(0, nullptr), 0)));
  if (::getgroups(static_cast<int>(groups.size()), groups.data()) < 0) groups.clear();
  return status.st_gid == ::getegid() ||
         std::find(groups.begin(), groups.end(), status.st_gid) != groups.end();
}

bool folderExists(const Path& root, std::string_view path) {
  return tree::Folder::open(root, path, tree::Folder::Purpose::namedPath).has_value();
}

}  // namespace

DiskWrite::DiskWrite(IntentFile& lock, DiskOptions options)
    : lock_(lock), options_(std::move(options)), advanced_(0) {}

DiskWrite::DiskWrite(IntentFile& lock, WriteIntent unfinished, DiskOptions options)
    : lock_(lock), intent_(std::move(unfinished)), options_(std::move(options)) {}

Slot DiskWrite::slotFor(const WriteIntent::File& file) { return {file, options_, notes_}; }

void DiskWrite::commit(const std::vector<DiskChange>& changes,
                       std::vector<WriteIntent::Buffer> buffers) {
  intent_.buffers = std::move(buffers);
  for (const DiskChange& change : changes) plan(change);
  options_.step("record");
  lock_.record(intent_);
  // A writer that one of these leases holds up must wait until its file is back in place.
  std::vector<Slot> guarded;
  try {
    makeFolders();
    for (size_t index = 0; index < changes.size(); ++index) {
      stage(intent_.files[index], changes[index]);
    }
    advanceAll(changes, guarded);
  } catch (...) {
    rollBack();
    throw;
  }
}

void DiskWrite::plan(const DiskChange& change) {
  WriteIntent::File file{change.path, newStagingName(), digestIn(change.before),
                         digestIn(change.after)};
  struct stat status{};
  if (const Fd old = openRegular(change.path); old && ::fstat(old.get(), &status) == 0) {
    file.inode = status.st_ino;
    file.inPlace = change.before && change.after && !change.after->symlink &&
                   (status.st_nlink > 1 || !canGiveOwner(status));
  }
  intent_.files.push_back(std::move(file));
  if (change.before) return;

  const auto firstNew = static_cast<ptrdiff_t>(intent_.folders.size());
  for (std::string_view folder = tree::parentPath(change.path.relative);
       !folder.empty() && !folderExists(change.path.root, folder);
       folder = tree::parentPath(folder)) {
    const auto same = [&](const RootedPath& other) {
      return other.relative == folder && other.root == change.path.root;
    };
    if (std::any_of(intent_.folders.begin(), intent_.folders.end(), same)) break;
    intent_.folders.insert(intent_.folders.begin() + firstNew,
                           {change.path.root, std::string(folder), std::string(folder)});
  }
}

void DiskWrite::makeFolders() const {
  for (const RootedPath& folder : intent_.folders) {
    options_.step("mkdir");
    const std::optional<tree::Folder> parent = tree::Folder::holding(folder.root, folder.relative);
    if (!parent) throwSystemError("Cannot make the folder " + folder.name, ENOTDIR);
    const std::string name(tree::baseName(folder.relative));
    if (::mkdirat(parent->fd(), name.c_str(), 0777) == 0) {
      syncToDisk(parent->fd(), folder.name);
    } else if (const int error = errno; error != EEXIST) {
      throwSystemError("Cannot make the folder " + folder.name, error);
    } else if (!folderExists(folder.root, folder.relative)) {
      throw Failure(Fault::exists,
                    fmt::format("{} is a file, so nothing can be created in it.", folder.name));
    }
  }
}

void DiskWrite::stage(const WriteIntent::File& file, const DiskChange& change) {
  const Slot slot = slotFor(file);
  if (!slot.folderExists()) {
    throw Failure(Fault::stale, fmt::format("The folder of {} is gone.", file.path.name));
  }
  const std::optional<Content>& content = file.inPlace ? change.before : change.after;
  if (!content) return;
  slot.stage(*content,
             openRegular(change.before ? change.path : change.movedFrom.value_or(change.path)));
  if (file.inPlace) slot.syncFolder();
}

void DiskWrite::advanceAll(const std::vector<DiskChange>& changes, std::vector<Slot>& guarded) {
  for (size_t first = 0; first < changes.size(); first += guardedAtOnce) {
    const size_t end = std::min(first + guardedAtOnce, changes.size());
    for (size_t index = first; index < end; ++index) {
      guarded.emplace_back(intent_.files[index], options_, notes_).advance(changes[index].after);
      advanced_ = index + 1;
    }
    options_.step("sync");
    for (size_t index = first; index < end; ++index) {
      const Path folder = changes[index].path.absolute().parent_path();
      if (index == first || folder != changes[index - 1].path.absolute().parent_path()) {
        guarded[index - first].syncFolder();
      }
    }
    // A writer may have looked the old file up just before the exchange, and opened it just after.
    for (size_t index = first; index < end; ++index) {
      if (!guarded[index - first].disturbed()) continue;
      throw Failure(Fault::stale, fmt::format("{} changed on disk while it was being written.",
                                              changes[index].path.name));
    }
    guarded.clear();
  }
}

bool DiskWrite::complete() {
  return std::all_of(intent_.files.begin(), intent_.files.end(), [&](const auto& file) {
    try {
      const Slot slot = slotFor(file);
      return slot.folderExists() && slot.advanced();
    } catch (const Failure&) {
      return false;
    }
  });
}

void DiskWrite::finish() {
  options_.step("finish");
  // For one file, `complete` gives the same answer after a power cut as the mark would.
  const bool lone = intent_.files.size() + intent_.buffers.size() == 1;
  lock_.markDone(lone ? Durability::cached : Durability::synced);
  for (const WriteIntent::File& file : intent_.files) {
    try {
      if (Slot slot = slotFor(file); slot.folderExists()) slot.retire();
    } catch (const Failure& failure) {
      notes_.push_back(fmt::format("The old version of {} is still beside it as {}. {}",
                                   file.path.name, file.spare, failure.what()));
    }
  }
  lock_.clear();
}

void DiskWrite::rollBack() {
  for (size_t index = intent_.files.size(); index-- > 0;) {
    const WriteIntent::File& file = intent_.files[index];
    const bool untouched = advanced_ && index >= *advanced_;
    try {
      Slot slot = slotFor(file);
      if (!slot.folderExists()) continue;
      if (untouched) {
        slot.dropSpare();
      } else {
        slot.retreat();
        slot.syncFolder();
      }
    } catch (const Failure& failure) {
      if (untouched) continue;
      notes_.push_back(
          fmt::format("{} could not be put back; its earlier version may be beside it "
                      "as {}. {}",
                      file.path.name, file.spare, failure.what()));
    }
  }
  for (auto folder = intent_.folders.rbegin(); folder != intent_.folders.rend(); ++folder) {
    tree::removeEmptyFolder(folder->root, folder->relative);
  }
  lock_.clear();
}

}  // namespace lockstep::workspace
