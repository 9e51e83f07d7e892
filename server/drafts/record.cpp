#include "server/drafts/record.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>

#include "base/failure.hpp"
#include "protocol/lsp_types.hpp"

namespace lockstep::drafts {
namespace {

constexpr int64_t recordFormat = 1;

Path recordFileIn(const Path& draftFolder) {
  return draftFolder.parent_path() / events::DraftStatus::file;
}

}  // namespace

Path folderOf(const Path& sessionFolder) {
  return (sessionFolder / events::DraftStatus::file).parent_path();
}

bool isDraft(const Path& sessionFolder) { return exists(folderOf(sessionFolder)); }

Record Record::read(const Path& draftFolder) {
  const Path file = recordFileIn(draftFolder);
  const Json stored = Json::tryParse(readFileIfPresent(file).value_or("")).value_or(Json());
  Record record{.status = events::decode<events::DraftStatus>(stored)};
  for (const Json& uri : stored["roots"].items()) {
    if (std::optional<Path> root = protocol::pathOfUri(uri.text()))
      record.roots.push_back(std::move(*root));
  }
  if (stored["format"].integer() != recordFormat || record.roots.empty()) {
    throw Failure(Fault::unsupported,
                  fmt::format("{} is damaged, or from a later release. Update Lockstep, or delete "
                              "the draft's session.",
                              file.string()));
  }
  return record;
}

void Record::write(const Path& draftFolder) const {
  Json stored = events::encode(status);
  stored.set("format", recordFormat);
  // As URIs, since a path need not be UTF-8.
  for (const Path& root : roots) stored.edit("roots").push(protocol::uriOfPath(root));
  writePrivateFile(recordFileIn(draftFolder), stored.dump(), Durability::synced);
}

void setState(const Path& draftFolder, events::DraftState state) {
  Record record = Record::read(draftFolder);
  if (record.discarded() || record.status.state == state) return;
  record.status.state = state;
  record.write(draftFolder);
}

Fd tryLock(const Path& draftFolder) {
  Fd folder = openFile(draftFolder, O_RDONLY | O_DIRECTORY);
  if (::flock(folder.get(), LOCK_EX | LOCK_NB) == 0) return folder;
  if (errno != EWOULDBLOCK) throwSystemError("Cannot lock the draft");
  return {};
}

}  // namespace lockstep::drafts
