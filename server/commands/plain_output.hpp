#pragma once

#include <vector>

#include "server/commands/output.hpp"
#include "server/commands/output_file.hpp"
#include "server/commands/terminal_text.hpp"
#include "server/secrets/redactor.hpp"

namespace lockstep::commands {

/// A command's output as a terminal would leave it: its start and end for a result, and all of it
/// for a file.
class PlainOutput {
 public:
  /// The redactor must outlive this.
  PlainOutput(const secrets::Redactor& redactor, const Path& sessionFolder)
      : redacting_(redactor), file_(sessionFolder) {}

  void add(std::string_view bytes);
  /// As `OutputBuffer::take`.
  OutputBuffer::Text take(bool more, size_t mostBytes);

  /// The first and last line of the file that the last `take` left out, wholly or in part. Empty
  /// if it left out none, or if the file lacks its end.
  const std::vector<size_t>& leftOutLines() const { return leftOutLines_; }

  /// Whether what was added since the last call had a secret that only its plain form shows.
  bool takeFoundSecret() { return redacting_.takeFound(); }

  /// As `OutputFile::keep`.
  std::optional<Path> keepFile() { return file_.keep(); }
  bool fileLacksEnd() const { return file_.full() || received_ > 2 * OutputFile::mostBytes; }

 private:
  void settle(std::string_view text);

  TerminalText terminal_;
  /// Dropping control sequences can join the pieces of a secret, such as those that grep coloured.
  secrets::RedactingStream redacting_;
  OutputBuffer buffer_;
  OutputFile file_;
  uint64_t received_ = 0;
  /// The line breaks so far, and those before the last `take`.
  size_t lines_ = 0;
  size_t linesTaken_ = 0;
  std::vector<size_t> leftOutLines_;
  /// Once the file takes no more, only the ends that a result shows are worth drawing.
  OutputBuffer undrawn_;
};

}  // namespace lockstep::commands
