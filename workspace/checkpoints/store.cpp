#include "workspace/checkpoints/store.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "base/digest.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"
#include "workspace/tree/folder.hpp"

namespace lockstep::checkpoints {
namespace {

constexpr uint64_t storeFormat = 1;

uint64_t numberIn(std::string_view text) {
  uint64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

uint64_t inWholeBlocks(uint64_t size) {
  constexpr uint64_t block = 4096;
  return (size / block + 1) * block;
}

bool markUsed(const Path& file) { return ::utimensat(AT_FDCWD, file.c_str(), nullptr, 0) == 0; }

/// One flush of the file system is far quicker than thousands of single ones.
bool syncAllAtOnce([[maybe_unused]] const Path& folder, [[maybe_unused]] size_t files) {
#ifndef LOCKSTEP_PORTABLE
  return files > 64 && ::syncfs(openFile(folder, O_RDONLY | O_DIRECTORY).get()) == 0;
#else
  return false;
#endif
}

}  // namespace

void Store::prepare() {
  const std::lock_guard lock(mutex_);
  if (prepared_) return;
  const std::optional<std::string> format = readFileIfPresent(folder_ / "format");
  if (format && numberIn(*format) > storeFormat) {
    throw Failure(Fault::unsupported,
                  fmt::format("The checkpoints in {} were written by a newer Lockstep. Upgrade, or "
                              "remove that folder to give up undoing earlier turns.",
                              folder_.string()));
  }
  if (!format) {
    writePrivateFile(folder_ / "format", fmt::format("{}\n", storeFormat), Durability::cached);
  }
  prepared_ = true;
}

void Store::write(const std::string& name, std::string_view bytes) {
  constexpr size_t mostLoose = 48;
  std::unique_lock lock(mutex_);
  const bool packed = unsynced_.size() >= mostLoose && bytes.size() <= Packs::largestObject;
  lock.unlock();
  const Path file = packed ? packs_.add(name, bytes) : objects() / name;
  if (!packed) writePrivateFile(file, bytes, Durability::cached);
  lock.lock();
  if (unsynced_.empty() || unsynced_.back().native() != file.native()) unsynced_.push_back(file);
  uncounted_ += packed ? name.size() + bytes.size() : inWholeBlocks(bytes.size());
}

std::string Store::put(std::string_view bytes) {
  std::string digest = digestOf(bytes);
  put(digest, bytes);
  return digest;
}

void Store::put(const std::string& digest, std::string_view bytes) {
  prepare();
  const Path file = objects() / digest;
  // A power cut can leave the name without the bytes.
  const std::optional<tree::Stamp> present = tree::Stamp::of(file);
  if (present && present->size == bytes.size() && markUsed(file)) return;
  const std::vector<std::string> packed = packs_.find(digest, false);
  if (std::ranges::find(packed, bytes) == packed.end() || !packs_.has(digest)) write(digest, bytes);
}

std::optional<std::string> Store::keep(const Version& version) {
  const std::optional<std::string> bytes = version.read();
  return bytes ? std::optional(keep(version, *bytes)) : std::nullopt;
}

std::string Store::keep(const Version& version, std::string_view bytes) {
  std::string digest = digestOf(bytes);
  if (version.repository &&
      version.repository->workTree().native().find('\n') == std::string::npos) {
    refer(digest, version);
  } else {
    put(digest, bytes);
  }
  return digest;
}

void Store::refer(const std::string& digest, const Version& version) {
  prepare();
  const Path file = objects() / (digest + ".git");
  const std::string line = fmt::format("{} {} {}\n", version.id.hex(), version.size,
                                       version.repository->workTree().string());
  const std::string lines = readFileIfPresent(file).value_or("");
  if (lines.find(line) != std::string::npos && markUsed(file)) return;
  write(digest + ".git", line + lines);
}

bool Store::hasObject(const std::string& name) {
  return markUsed(objects() / name) || packs_.has(name);
}

bool Store::has(const std::string& digest) {
  return isDigest(digest) && (hasObject(digest) || hasObject(digest + ".git"));
}

std::optional<std::string> Store::get(const std::string& digest) {
  if (!isDigest(digest)) return std::nullopt;
  prepare();
  std::optional<std::string> bytes = readFileIfPresent(objects() / digest);
  if (bytes && digestOf(*bytes) == digest) return bytes;
  // Out of the way, so that the next `put` writes it afresh.
  if (bytes) ::unlink((objects() / digest).c_str());
  bytes = getPacked(digest, false);
  if (!bytes) bytes = follow(digest, readFileIfPresent(objects() / (digest + ".git")).value_or(""));
  return bytes ? bytes : getPacked(digest, true);
}

std::optional<std::string> Store::getPacked(const std::string& digest, bool lookAgain) {
  for (std::string& bytes : packs_.find(digest, lookAgain)) {
    if (digestOf(bytes) == digest) return std::move(bytes);
  }
  return follow(digest, join(packs_.find(digest + ".git", false), ""));
}

std::optional<std::string> Store::follow(const std::string& digest, const std::string& lines) {
  const std::lock_guard lock(gitMutex_);
  for (const std::string_view line : split(lines, '\n')) {
    const std::vector<std::string_view> fields = split(line, ' ');
    const auto id = fields.size() >= 3 ? git::ObjectId::fromHex(fields[0]) : std::nullopt;
    if (!id) continue;
    const Path workTree = line.substr(fields[0].size() + fields[1].size() + 2);
    std::shared_ptr<git::Repository>& repository = repositories_[workTree];
    if (!repository) repository = git::Repository::open(workTree);
    if (!repository) continue;
    std::optional<std::string> bytes = repository->checkedOut(*id, numberIn(fields[1]));
    if (bytes && digestOf(*bytes) == digest) return bytes;
  }
  return std::nullopt;
}

void Store::prune() {
  uint64_t added = 0;
  {
    const std::lock_guard lock(mutex_);
    added = std::exchange(uncounted_, 0);
  }
  if (added == 0) return;
  const Fd file = openFile(folder_ / "usage", O_RDWR | O_CREAT);
  ::flock(file.get(), LOCK_EX);
  uint64_t usage = numberIn(readAll(file.get(), "the checkpoint store's usage")) + added;
  if (usage > limit_) usage = evictDownTo(limit_ / 4 * 3);
  ::lseek(file.get(), 0, SEEK_SET);
  writeAll(file.get(), fmt::format("{:020}\n", usage), "the checkpoint store's usage");
}

uint64_t Store::evictDownTo(uint64_t target) {
  std::vector<std::pair<tree::Stamp, std::string>> files;
  uint64_t usage = 0;
  for (const std::string_view part : {"objects", "packs"}) {
    const std::optional<tree::Folder> folder = tree::Folder::open(folder_, part);
    if (!folder) continue;
    for (const tree::Folder::Item& item : folder->list()) {
      if (const std::optional<tree::Stamp> stamp = folder->stamp(item.name)) {
        usage += inWholeBlocks(stamp->size);
        files.emplace_back(*stamp, tree::childPath(part, item.name));
      }
    }
  }
  std::sort(files.begin(), files.end(),
            [](const auto& a, const auto& b) { return a.first.modified < b.first.modified; });
  const uint64_t before = usage;
  const auto evict = [&](const tree::Stamp& stamp, const std::string& name) {
    const uint64_t freed = ::unlink((folder_ / name).c_str()) == 0 ? inWholeBlocks(stamp.size) : 0;
    usage -= freed;
    return freed;
  };
  // Large files are mostly built, and small ones written by hand. The newest half of the store's
  // worth is spared, since the last command's undo may need it.
  const uint64_t large = std::clamp(limit_ / 64, uint64_t{16} << 10, uint64_t{1} << 20);
  const auto isLarge = [large](const tree::Stamp& stamp, const std::string& name) {
    return stamp.size > large && !name.starts_with("packs/");
  };
  uint64_t largeUsage = 0;
  for (const auto& [stamp, name] : files) {
    if (isLarge(stamp, name)) largeUsage += inWholeBlocks(stamp.size);
  }
  for (const auto& [stamp, name] : files) {
    if (usage <= target || largeUsage <= limit_ / 2) break;
    if (isLarge(stamp, name)) largeUsage -= evict(stamp, name);
  }
  for (const auto& [stamp, name] : files) {
    if (usage <= target) break;
    evict(stamp, name);
  }
  const std::lock_guard lock(mutex_);
  pruned_ += before - usage;
  return usage;
}

uint64_t Store::takePruned() {
  const std::lock_guard lock(mutex_);
  return std::exchange(pruned_, 0);
}

bool Store::needsSync() const {
  const std::lock_guard lock(mutex_);
  return !unsynced_.empty();
}

void Store::sync() {
  std::vector<Path> files;
  {
    const std::lock_guard lock(mutex_);
    files.swap(unsynced_);
  }
  if (files.empty() || syncAllAtOnce(objects(), files.size())) return;
  for (const Path& file : files) {
    // It may have been pruned since.
    const Fd fd(::open(file.c_str(), O_RDONLY | O_CLOEXEC));
    if (fd) syncToDisk(fd.get(), file.native());
  }
  syncFolder(objects());
  if (tree::Stamp::of(packs_.folder())) syncFolder(packs_.folder());
}

}  // namespace lockstep::checkpoints
