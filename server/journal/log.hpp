#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "server/events/event.hpp"
#include "server/journal/blobs.hpp"
#include "server/journal/chain.hpp"

namespace lockstep::journal {

inline constexpr std::string_view logFileName = "events.jsonl";

/// Where a line is in the file, without its newline.
struct Line {
  uint64_t offset = 0;
  uint32_t size = 0;
  uint32_t typeIndex : 31 = 0;
  /// Reading it may also read large strings, however short it is.
  bool namesBlobs : 1 = false;
};

/// An event as it stands in the log.
struct Entry {
  std::string hash;
  std::string event;
};

/// A session's verified events. It holds 16 bytes for each and reads them from the file on demand.
class Log {
 public:
  /// Opens it for reading. It is empty until `catchUp`.
  explicit Log(const Path& folder);
  Log(const Path& folder, Fd file);

  /// Verifies and indexes what was appended since the last call. It blocks. Throws `unsupported`
  /// for a log in a newer format.
  void catchUp();

  int fd() const { return file_.get(); }
  const Blobs& blobs() const { return blobs_; }
  const Progress& progress() const { return progress_; }
  int64_t lastSeq() const { return progress_.chain.length; }
  /// 0 if there is none.
  int64_t lastSeqOf(std::string_view type) const;

  const Line& line(int64_t seq) const { return lines_.at(static_cast<size_t>(seq - 1)); }
  /// The lines after that event: of these types, or of all if none is given.
  std::vector<Line> linesAfter(int64_t seq, std::span<const std::string> types = {}) const;

  /// These block, and may run on the pool while the log grows.
  Entry readEntry(const Line& line) const;
  events::Event readEvent(const Line& line) const;

  /// The latest event of that type.
  template <typename T>
  std::optional<T> last() const {
    const int64_t seq = lastSeqOf(T::type);
    return seq == 0 ? std::nullopt : readEvent(line(seq)).template as<T>();
  }

  /// Takes note of a line that the caller has just written at the end.
  void extend(const std::string& type, const Entry& entry, size_t sizeWithNewline);

 private:
  void index(const std::string& type, std::string_view event, uint64_t offset, size_t size);

  Fd file_;
  Blobs blobs_;
  Progress progress_;
  std::vector<Line> lines_;
  std::vector<std::string> types_;
};

}  // namespace lockstep::journal
