#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

/// The log's format. A line is exactly `{"hash":"H","event":E}`, where H is the hex SHA-256 of the
/// previous line's H (nothing, for the first) followed by the bytes of E.
namespace lockstep::journal {

/// A longer line counts as damage, so none is written.
inline constexpr size_t longestLineBytes = size_t{256} << 20;

/// One line, as views of its bytes.
struct Record {
  int64_t seq = 0;
  std::string type;
  std::string_view hash;
  std::string_view event;
};

/// The line, with its newline.
std::string formatLine(std::string_view hash, std::string_view event);
/// Splits a line that has no newline into `hash` and `event`, and checks nothing but its shape.
std::optional<Record> splitLine(std::string_view line);

/// The end of a chain, which grows by one line at a time.
struct Chain {
  int64_t length = 0;
  /// The last line's hash.
  std::string head;

  std::string hashOfNext(std::string_view event) const;
  /// Adds a line that has no newline. Throws `ioError`, saying why, if it does not follow.
  Record accept(std::string_view line);
};

struct Damage {
  /// The first event that is missing or wrong.
  int64_t seq = 0;
  std::string reason;
  /// What a crash leaves: an unfinished or NUL-filled last line, with nothing whole after it.
  bool tornTail = false;
};

/// How far a log has been read and found sound.
struct Progress {
  Chain chain;
  /// Where the next line starts. One past the file's end if the last line lacks only its newline.
  uint64_t offset = 0;
  std::optional<Damage> damage;
};

/// Reads on from `progress` to the end or the first damage, holding one line at a time. The visitor
/// also gets the offset of the line. It blocks.
void scanLog(int fd, Progress& progress,
             const std::function<void(const Record&, uint64_t offset)>& visit);

}  // namespace lockstep::journal
