#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/files.hpp"

namespace lockstep::commands {

/// Keeps text that is too long for a result in the session's folder, where `read_file` and `search`
/// reach it. Short text stays in memory unless it is asked for. It never throws: a full disk only
/// means that there is no file.
class OutputFile {
 public:
  static constexpr size_t mostBytes = size_t{32} << 20;
  /// The oldest files of a session make way for a new one.
  static constexpr uint64_t mostBytesInSession = uint64_t{256} << 20;

  static Path folderIn(const Path& sessionFolder) { return sessionFolder / "output"; }

  explicit OutputFile(const Path& sessionFolder) : folder_(folderIn(sessionFolder)) {}

  /// The text must have been redacted.
  void add(std::string_view text);
  /// Writes out all that was added so far.
  std::optional<Path> keep();
  /// Whether some of the text came after `mostBytes`.
  bool full() const { return size_ > mostBytes; }

 private:
  void create();

  Path folder_;
  Path path_;
  Fd file_;
  std::string unwritten_;
  uint64_t size_ = 0;
  bool failed_ = false;
};

}  // namespace lockstep::commands
