#include "server/journal/log.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "base/failure.hpp"
#include "server/events/session.hpp"

namespace lockstep::journal {

Log::Log(const Path& folder) : Log(folder, openFile(folder / logFileName, O_RDONLY)) {}

Log::Log(const Path& folder, Fd file) : file_(std::move(file)), blobs_(folder) {}

void Log::catchUp() {
  const size_t framing = formatLine({}, {}).size() - 1;
  scanLog(file_.get(), progress_, [&](const Record& record, uint64_t offset) {
    index(record.type, record.event, offset, framing + record.hash.size() + record.event.size());
  });
  if (lines_.empty()) return;
  if (const int64_t format = events::decode<events::SessionStarted>(readEvent(line(1)).data).format;
      format > events::logFormat) {
    throw Failure(Fault::unsupported,
                  fmt::format("This session's log has format {}, and this Lockstep reads up to {}. "
                              "Upgrade Lockstep to open it.",
                              format, events::logFormat));
  }
}

void Log::index(const std::string& type, std::string_view event, uint64_t offset, size_t size) {
  auto known = std::find(types_.begin(), types_.end(), type);
  if (known == types_.end()) known = types_.insert(types_.end(), type);
  lines_.push_back({offset, static_cast<uint32_t>(size),
                    static_cast<uint32_t>(known - types_.begin()),
                    events::LargeString::mayBeIn(event)});
}

void Log::extend(const std::string& type, const Entry& entry, size_t sizeWithNewline) {
  index(type, entry.event, progress_.offset, sizeWithNewline - 1);
  progress_.offset += sizeWithNewline;
  progress_.chain = {progress_.chain.length + 1, entry.hash};
}

int64_t Log::lastSeqOf(std::string_view type) const {
  int64_t seq = lastSeq();
  while (seq > 0 && types_[line(seq).typeIndex] != type) --seq;
  return seq;
}

std::vector<Line> Log::linesAfter(int64_t seq, std::span<const std::string> types) const {
  std::vector<bool> wanted;
  wanted.reserve(types_.size());
  for (const std::string& type : types_) {
    wanted.push_back(types.empty() || std::find(types.begin(), types.end(), type) != types.end());
  }
  std::vector<Line> lines;
  for (; seq < lastSeq(); ++seq) {
    if (wanted[line(seq + 1).typeIndex]) lines.push_back(line(seq + 1));
  }
  return lines;
}

Entry Log::readEntry(const Line& line) const {
  std::string bytes(line.size, '\0');
  if (::pread(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(line.offset)) < 0) {
    throwSystemError("Cannot read the log");
  }
  const std::optional<Record> record = splitLine(bytes);
  if (!record) {
    throw Failure(Fault::ioError, "The log was changed while it was open. Load the session again.");
  }
  return {std::string(record->hash), std::string(record->event)};
}

events::Event Log::readEvent(const Line& line) const {
  const Entry entry = readEntry(line);
  events::Event event = events::Event::decode(entry.event);
  if (line.namesBlobs) blobs_.restore(event.data);
  return event;
}

}  // namespace lockstep::journal
