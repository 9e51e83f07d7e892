#include "server/journal/catalog.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/digest.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"
#include "server/events/session.hpp"

namespace lockstep::journal {
namespace {

constexpr std::string_view summaryFileName = "summary.json";
constexpr int64_t summaryFormat = 1;

std::string readRange(int fd, uint64_t offset, uint64_t size) {
  std::string bytes(size, '\0');
  const ssize_t count = ::pread(fd, bytes.data(), bytes.size(), static_cast<off_t>(offset));
  if (count < 0) throwSystemError("Cannot read the log");
  bytes.resize(static_cast<size_t>(count));
  return bytes;
}

/// The summary is only a cache. Without it, the start of the log names the session well enough.
Json summaryFromLog(const Path& folder) {
  const Fd file = openFile(folder / logFileName, O_RDONLY);
  const std::string start = readRange(file.get(), 0, uint64_t{16} << 10);
  Json summary;
  for (const std::string_view line : split(start, '\n')) {
    const auto event = events::Event::fromJson(Json::tryParse(line).value_or(Json())["event"]);
    if (const auto started = event.as<events::SessionStarted>();
        started && !started->roots.empty()) {
      summary.set("root", started->roots.front());
    }
    if (const auto options = event.as<events::SessionConfigured>())
      summary.set("title", options->title);
  }
  return summary;
}

Json storedSummary(const Path& folder) {
  Json stored =
      Json::tryParse(readFileIfPresent(folder / summaryFileName).value_or("")).value_or(Json());
  return stored["format"].integer() == summaryFormat ? stored : summaryFromLog(folder);
}

void storeSummary(const Path& folder, Json summary) {
  summary.set("format", summaryFormat);
  writePrivateFile(folder / summaryFileName, summary.dump(), Durability::cached);
}

std::string numberedTitle(const std::string& title, int64_t fork) {
  if (fork == 0 || title.empty()) return title;
  return fork == 1 ? title + " (fork)" : fmt::format("{} (fork {})", title, fork);
}

/// So that a client which takes the first for the latest never gets one. Orphans come last.
void putSubagentsAfterParents(std::vector<Summary>& sessions) {
  if (std::ranges::none_of(sessions, &Summary::isSubagent)) return;
  std::map<std::string, size_t> places;
  for (size_t index = 0; index < sessions.size(); ++index)
    places[sessions[index].sessionId] = index;
  std::ranges::stable_sort(sessions, {}, [&](const Summary& one) {
    const auto place = places.find(one.isSubagent ? one.parentId : one.sessionId);
    return std::pair(place != places.end() ? place->second : places.size(), one.isSubagent);
  });
}

void dropAccessOfOthers(const Path& path) {
  struct stat status{};
  if (::lstat(path.c_str(), &status) != 0 || S_ISLNK(status.st_mode)) return;
  const mode_t wanted = S_ISDIR(status.st_mode) ? 0700 : 0600;
  if ((status.st_mode & 0777U) != wanted && ::chmod(path.c_str(), wanted) != 0) {
    const int error = errno;
    throwSystemError(fmt::format("Cannot make {} owner-only", path.string()), error);
  }
}

}  // namespace

std::string newSessionId() { return randomHex(8); }

Path sessionFolder(const config::Paths& paths, const std::string& sessionId) {
  const bool plainName = !sessionId.empty() && sessionId.size() < 128 && sessionId[0] != '.' &&
                         sessionId.find_first_of(std::string_view("/\0", 2)) == std::string::npos;
  Path folder = paths.sessions() / sessionId;
  if (!plainName || ::access((folder / logFileName).c_str(), F_OK) != 0) {
    throw Failure(Fault::notFound,
                  fmt::format("There is no session \"{}\". `lockstep sessions` and session/list "
                              "name those that exist.",
                              firstLine(sessionId, 80)));
  }
  return folder;
}

void writeSummary(const Path& folder, const std::string& title, const Path& root, bool chosen) {
  Json summary =
      Json::tryParse(readFileIfPresent(folder / summaryFileName).value_or("")).value_or(Json());
  summary.set("title", title).set("root", root.string());
  if (chosen) summary.erase("fork");
  storeSummary(folder, std::move(summary));
}

void moveSummary(const Path& folder, const Path& root) {
  storeSummary(folder, storedSummary(folder).set("root", root.string()));
}

void writeForkSummary(const config::Paths& paths, const Path& folder, const Path& source,
                      const Path& root) {
  const std::string title = storedSummary(source)["title"].text();
  std::set<std::string> taken;
  for (Summary& other : listSessions(paths, root)) taken.insert(std::move(other.title));
  int64_t number = 1;
  while (!title.empty() && taken.contains(numberedTitle(title, number))) ++number;
  storeSummary(folder, {{"title", title},
                        {"root", root.string()},
                        {"forkOf", source.filename().string()},
                        {"fork", number}});
}

void markAsRewrite(const Path& folder) {
  storeSummary(folder, storedSummary(folder).set("kind", "rewrite"));
}

void markAsSubagent(const Path& folder, const std::string& parentId) {
  Json summary = exists(folder / logFileName) ? storedSummary(folder) : Json();
  storeSummary(folder, summary.set("kind", "subagent").set("parentId", parentId));
}

std::optional<Summary> readSummary(const Path& folder) {
  std::error_code missing;
  const auto modified = std::filesystem::last_write_time(folder / logFileName, missing);
  if (missing) return std::nullopt;
  const Json stored = storedSummary(folder);
  const auto updated = std::chrono::time_point_cast<std::chrono::system_clock::duration>(
      std::chrono::file_clock::to_sys(modified));
  Summary summary{
      folder.filename(),       numberedTitle(stored["title"].text(), stored["fork"].integer()),
      stored["root"].text(),   events::formatTime(updated),
      stored["forkOf"].text(), stored["kind"].text() == "rewrite"};
  summary.isSubagent = stored["kind"].text() == "subagent";
  summary.parentId = stored["parentId"].text();
  if (const auto record = readFileIfPresent(folder / events::DraftStatus::file))
    summary.draft = events::decode<events::DraftStatus>(Json::tryParse(*record).value_or(Json()));
  return summary;
}

std::vector<Summary> listSessions(const config::Paths& paths, const Path& root,
                                  bool (*wanted)(const Path& folder)) {
  std::vector<Summary> sessions;
  const Path loggedRoot = toValidUtf8(root.native());
  std::error_code none;
  for (const auto& entry : std::filesystem::directory_iterator(paths.sessions(), none)) {
    try {
      if (wanted != nullptr && !wanted(entry.path())) continue;
      std::optional<Summary> summary = readSummary(entry.path());
      if (summary && (root.empty() || summary->root == loggedRoot))
        sessions.push_back(std::move(*summary));
    } catch (const std::runtime_error&) {
      // Deleted meanwhile, or unreadable: it must not hide the others.
      continue;
    }
  }
  std::sort(sessions.begin(), sessions.end(), [](const Summary& left, const Summary& right) {
    return left.updatedAt > right.updatedAt;
  });
  putSubagentsAfterParents(sessions);
  return sessions;
}

void copyEvents(const Log& source, int64_t lastSeq, const Path& folder) {
  constexpr uint64_t chunkBytes = uint64_t{1} << 20;
  makePrivateFolders(folder);
  const Fd copy = openFile(folder / logFileName, O_WRONLY | O_CREAT | O_EXCL);
  const uint64_t end = source.line(lastSeq).offset + source.line(lastSeq).size;
  for (uint64_t offset = 0; offset < end; offset += chunkBytes) {
    writeAll(copy.get(), readRange(source.fd(), offset, std::min(chunkBytes, end - offset)),
             folder.native());
  }
  writeAll(copy.get(), "\n", folder.native());

  const Path blobs = Blobs(folder).folder();
  std::error_code none;
  for (const auto& blob : std::filesystem::directory_iterator(source.blobs().folder(), none)) {
    makePrivateFolders(blobs);
    const Path name = blobs / blob.path().filename();
    if (::link(blob.path().c_str(), name.c_str()) != 0) std::filesystem::copy_file(blob, name);
  }
}

void makeOwnerOnly(const config::Paths& paths, const Path& folder) {
  for (const Path& parent : {paths.state, paths.sessions()}) dropAccessOfOthers(parent);
  // Not deeper: these two folders being private shields what other parts keep below them.
  for (const Path& parent : {folder, Blobs(folder).folder()}) {
    dropAccessOfOthers(parent);
    std::error_code none;
    for (const auto& entry : std::filesystem::directory_iterator(parent, none)) {
      dropAccessOfOthers(entry.path());
    }
  }
}

}  // namespace lockstep::journal
