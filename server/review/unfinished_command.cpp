#include "server/review/unfinished_command.hpp"

#include <unistd.h>

#include <string_view>

#include "base/failure.hpp"
#include "server/review/note_fields.hpp"

namespace lockstep::review {
namespace {

/// Fields follow: the call, the time, and each root with its manifest.
constexpr std::string_view noteHeader = "lockstep unfinished command 1\n";

Path notePath(const Path& sessionFolder) { return sessionFolder / "unfinished-command"; }

}  // namespace

void UnfinishedCommand::write(const Path& sessionFolder) const {
  std::string text(noteHeader);
  appendField(text, callId);
  appendNumber(text, startedAt);
  for (const auto& [root, manifest] : manifests) {
    appendField(text, root.native());
    appendField(text, manifest);
  }
  writePrivateFile(notePath(sessionFolder), text, Durability::cached);
}

bool UnfinishedCommand::isIn(const Path& sessionFolder) {
  return ::access(notePath(sessionFolder).c_str(), F_OK) == 0;
}

UnfinishedCommand UnfinishedCommand::read(const Path& sessionFolder) {
  const std::string bytes = readFileIfPresent(notePath(sessionFolder)).value_or("");
  if (!bytes.starts_with(noteHeader)) {
    throw Failure(Fault::unsupported,
                  "The note of its start is damaged, or was written by a newer Lockstep.");
  }
  std::string_view text = std::string_view(bytes).substr(noteHeader.size());
  UnfinishedCommand command{takeField(text)};
  command.startedAt = takeNumber(text);
  while (!text.empty()) {
    const Path root = takeField(text);
    command.manifests[root] = takeField(text);
  }
  return command;
}

void UnfinishedCommand::remove(const Path& sessionFolder) {
  ::unlink(notePath(sessionFolder).c_str());
}

}  // namespace lockstep::review
