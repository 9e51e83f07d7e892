#include "server/review/unfinished_command.hpp"

#include <unistd.h>

#include <charconv>
#include <string_view>

#include "base/failure.hpp"

namespace lockstep::review {
namespace {

/// Fields follow, each as "SIZE:BYTES": the call, the time, and each root with its manifest.
constexpr std::string_view noteHeader = "lockstep unfinished command 1\n";

Path notePath(const Path& sessionFolder) { return sessionFolder / "unfinished-command"; }

void appendNoteField(std::string& text, std::string_view field) {
  text.append(std::to_string(field.size())).append(":").append(field);
}

std::string takeNoteField(std::string_view& text) {
  const size_t colon = text.find(':');
  size_t size = std::string_view::npos;
  std::from_chars(text.data(), text.data() + text.size(), size);
  if (colon == std::string_view::npos || size >= text.size() - colon) {
    throw Failure(Fault::ioError, "The note of its start is damaged.");
  }
  std::string field(text.substr(colon + 1, size));
  text.remove_prefix(colon + 1 + size);
  return field;
}

}  // namespace

void UnfinishedCommand::write(const Path& sessionFolder) const {
  std::string text(noteHeader);
  appendNoteField(text, callId);
  appendNoteField(text, std::to_string(startedAt));
  for (const auto& [root, manifest] : manifests) {
    appendNoteField(text, root.native());
    appendNoteField(text, manifest);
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
  UnfinishedCommand command{takeNoteField(text)};
  const std::string time = takeNoteField(text);
  std::from_chars(time.data(), time.data() + time.size(), command.startedAt);
  while (!text.empty()) {
    const Path root = takeNoteField(text);
    command.manifests[root] = takeNoteField(text);
  }
  return command;
}

void UnfinishedCommand::remove(const Path& sessionFolder) {
  ::unlink(notePath(sessionFolder).c_str());
}

}  // namespace lockstep::review
