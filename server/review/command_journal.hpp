#pragma once

#include <string>
#include <vector>

#include "base/files.hpp"
#include "server/review/touched.hpp"

namespace lockstep::review {

/// A file in the session's folder that lists what a running command has touched and is not logged
/// yet. Each entry is written before the change that it is for, so if the server is killed, the
/// next one can log all of it. It is not synced. Every call blocks.
class CommandJournal {
 public:
  struct Owner {
    std::string callId;
    std::string turnId;
  };

  struct Contents {
    Owner owner;
    Touched touched;
  };

  /// The file is made with the first entry.
  CommandJournal(const Path& sessionFolder, Owner owner);

  /// Notes the file's last stretch.
  void note(const std::string& path, const TouchedFile& file);
  void noteFolder(const std::string& path, std::optional<uint32_t> mode);
  /// Starts afresh with what is still to be logged.
  void replace(const Touched& touched);

  /// The journals that a session's commands have left, oldest first.
  static std::vector<Path> listIn(const Path& sessionFolder);
  /// An entry that was cut short is left out. Throws if the format is not known.
  static Contents decode(std::string_view bytes);

 private:
  void append(const std::string& entries);

  Path path_;
  Owner owner_;
  Fd file_;
  off_t size_ = 0;
};

}  // namespace lockstep::review
