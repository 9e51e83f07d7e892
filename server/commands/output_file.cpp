#include "server/commands/output_file.hpp"

#include <fcntl.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "base/digest.hpp"
#include "base/failure.hpp"

namespace lockstep::commands {
namespace {

void removeOldestOutput(const Path& folder, uint64_t bytesToKeep) {
  std::error_code error;
  std::vector<std::pair<std::filesystem::file_time_type, Path>> files;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    files.emplace_back(entry.last_write_time(error), entry.path());
  }
  std::sort(files.rbegin(), files.rend());
  uint64_t total = 0;
  for (const auto& [time, path] : files) {
    const uint64_t size = std::filesystem::file_size(path, error);
    if (!error) total += size;
    if (total > bytesToKeep) std::filesystem::remove(path, error);
  }
}

}  // namespace

void OutputFile::add(std::string_view text) {
  constexpr size_t mostInMemory = size_t{64} << 10;
  if (size_ < mostBytes && !failed_) unwritten_ += text.substr(0, mostBytes - size_);
  size_ += text.size();
  if (unwritten_.size() > mostInMemory) keep();
}

void OutputFile::create() {
  makePrivateFolders(folder_);
  removeOldestOutput(folder_, mostBytesInSession - mostBytes);
  path_ = folder_ / (randomHex(4) + ".txt");
  file_ = openFile(path_, O_WRONLY | O_CREAT | O_EXCL);
}

std::optional<Path> OutputFile::keep() {
  if (failed_) return std::nullopt;
  try {
    if (!file_) create();
    writeAll(file_.get(), std::exchange(unwritten_, {}), path_.native());
    return path_;
  } catch (const Failure&) {
    failed_ = true;
    // The log needs the room more.
    std::error_code ignored;
    if (file_) std::filesystem::remove(path_, ignored);
    file_ = Fd();
    return std::nullopt;
  }
}

}  // namespace lockstep::commands
