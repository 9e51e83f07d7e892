#include "server/journal/chain.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "base/digest.hpp"
#include "base/failure.hpp"
#include "protocol/json.hpp"

namespace lockstep::journal {
namespace {

constexpr std::string_view lineStart = R"({"hash":")";
constexpr std::string_view lineMiddle = R"(","event":)";
constexpr size_t hashDigits = 64;
constexpr size_t scanChunkBytes = size_t{256} << 10;

/// Fills in `seq` and `type`. Our own lines start with them, which spares parsing the rest.
void readEventHeader(Record& record, int64_t expectedSeq) {
  constexpr std::string_view typeKey = R"(","type":")";
  const std::string start = fmt::format(R"({{"seq":{},"time":")", expectedSeq);
  if (record.event.starts_with(start)) {
    const size_t timeEnd = record.event.find('"', start.size());
    const std::string_view rest = record.event.substr(std::min(timeEnd, record.event.size()));
    if (rest.starts_with(typeKey)) {
      record.seq = expectedSeq;
      record.type = rest.substr(typeKey.size(), rest.find('"', typeKey.size()) - typeKey.size());
      return;
    }
  }
  const Json event = Json::tryParse(record.event).value_or(Json());
  record.seq = event["seq"].integer();
  record.type = event["type"].text();
}

class LineSource {
 public:
  LineSource(int fd, uint64_t offset) : fd_(fd), offset_(offset) {}

  /// With its newline, if it has one. Empty at the end. Valid until the next call.
  std::string_view next() {
    size_t end = buffer_.find('\n', start_);
    while (end == std::string::npos && buffer_.size() - start_ < longestLineBytes) {
      buffer_.erase(0, start_);
      start_ = 0;
      const size_t searched = buffer_.size();
      if (!readMore()) break;
      end = buffer_.find('\n', searched);
    }
    const size_t stop = end == std::string::npos ? buffer_.size() : end + 1;
    const std::string_view line = std::string_view(buffer_).substr(start_, stop - start_);
    start_ = stop;
    return line;
  }

 private:
  bool readMore() {
    const size_t held = buffer_.size();
    buffer_.resize(held + scanChunkBytes);
    const ssize_t count = ::pread(fd_, &buffer_[held], scanChunkBytes, static_cast<off_t>(offset_));
    if (count < 0) throwSystemError("Cannot read the log");
    buffer_.resize(held + static_cast<size_t>(count));
    offset_ += static_cast<uint64_t>(count);
    return count > 0;
  }

  int fd_;
  uint64_t offset_;
  std::string buffer_;
  size_t start_ = 0;
};

/// Whether the bad line and all after it are what an interrupted write leaves.
bool isTornTail(std::string_view line, LineSource& rest) {
  for (; !line.empty(); line = rest.next()) {
    const size_t nul = line.rfind('\0');
    if (!line.ends_with('\n')) continue;
    if (nul == std::string_view::npos || line.substr(nul + 1).starts_with(lineStart)) return false;
  }
  return true;
}

}  // namespace

std::string formatLine(std::string_view hash, std::string_view event) {
  return fmt::format("{}{}{}{}}}\n", lineStart, hash, lineMiddle, event);
}

std::optional<Record> splitLine(std::string_view line) {
  const size_t middle = lineStart.size() + hashDigits;
  const size_t event = middle + lineMiddle.size();
  if (line.size() <= event || !line.starts_with(lineStart) || !line.ends_with('}') ||
      line.substr(middle, lineMiddle.size()) != lineMiddle) {
    return std::nullopt;
  }
  return Record{.hash = line.substr(lineStart.size(), hashDigits),
                .event = line.substr(event, line.size() - event - 1)};
}

std::string Chain::hashOfNext(std::string_view event) const {
  return Sha256().add(head).add(event).finish();
}

Record Chain::accept(std::string_view line) {
  std::optional<Record> record = splitLine(line);
  if (!record) throw Failure(Fault::ioError, "the line is not a whole record");
  if (record->hash != hashOfNext(record->event)) {
    throw Failure(Fault::ioError, "its hash does not match: a line was edited, removed or moved");
  }
  readEventHeader(*record, length + 1);
  if (record->seq != length + 1) {
    throw Failure(Fault::ioError, fmt::format("the line in its place has seq {}", record->seq));
  }
  ++length;
  head = record->hash;
  return std::move(*record);
}

void scanLog(int fd, Progress& progress,
             const std::function<void(const Record&, uint64_t offset)>& visit) {
  progress.damage.reset();
  LineSource lines(fd, progress.offset);
  for (std::string_view line = lines.next(); !line.empty(); line = lines.next()) {
    const std::string_view content = line.substr(0, line.find('\n'));
    Record record;
    try {
      record = progress.chain.accept(content);
    } catch (const Failure& failure) {
      progress.damage = {progress.chain.length + 1, failure.what(), isTornTail(line, lines)};
      return;
    }
    visit(record, progress.offset);
    progress.offset += content.size() + 1;
    if (content.size() == line.size()) return;
  }
}

}  // namespace lockstep::journal
