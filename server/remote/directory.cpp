#include "server/remote/directory.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/async/accept.hpp"
#include "base/digest.hpp"
#include "base/failure.hpp"
#include "server/remote/buffer_messages.hpp"
#include "server/remote/socket.hpp"

namespace lockstep::remote {
namespace {

/// A name begins with the version of the messages, so releases that differ in it keep apart.
constexpr std::string_view namePrefix = "1-";
constexpr std::string_view editorPrefix = "1-editor-";
constexpr size_t mostLinks = 256;

struct Round {
  const std::string& method;
  const Json& params;
  const Directory::Taker& take;
  async::Deadline& deadline;
  bool taken = false;
  bool allAnswered = true;
};

Task<> askInRound(std::shared_ptr<Link> link, Round& round) {
  try {
    const Json answer = co_await link->ask(round.method, round.params, round.deadline.token());
    if (!round.taken && round.take(link, answer)) {
      round.taken = true;
      round.deadline.stop();
      co_return;
    }
  } catch (const Failure&) {
    if (round.deadline.expired()) round.allAnswered = false;
  }
  link->peer().close();
}

}  // namespace

const Path& Directory::folder() {
  if (folder_.empty() && !roots_.paths().empty())
    folder_ = paths_.workspaceState(roots_.paths().front()) / "windows";
  return folder_;
}

void Directory::listen(bool asEditor) {
  if (listener_ || closing_.stop_requested() || folder().empty()) return;
  name_ = std::string(asEditor ? editorPrefix : namePrefix) + randomHex(6);
  try {
    listener_.emplace(listenIn(folder(), name_));
  } catch (const std::exception&) {
    return;  // This window works as ever, and the others are told that its sessions are locked.
  }
  tasks_.spawn(acceptAll());
}

void Directory::noteTyping() {
  const auto now = std::chrono::steady_clock::now();
  if (!listener_ || now - typedAt_ < std::chrono::milliseconds(250)) return;
  typedAt_ = now;
  ::utimensat(AT_FDCWD, (folder() / name_).c_str(), nullptr, 0);
}

Path Directory::unsavedListOf(const std::string& name) {
  const Path socket = folder() / name;
  return socket.parent_path() / ("unsaved-" + socket.filename().string());
}

void Directory::noteUnsaved(const std::string& uri, const Path* file) {
  if (file != nullptr ? unsaved_.try_emplace(uri, *file).second : unsaved_.erase(uri) > 0)
    unsavedListIsStale_ = true;
  if (!unsavedListIsStale_ || !listener_ || closing_.stop_requested()) return;
  std::string lines;
  for (const auto& buffer : unsaved_) lines.append(encodePath(buffer.second).text()).append("\n");
  try {
    writePrivateFile(unsavedListOf(name_), lines, Durability::cached);
    unsavedListIsStale_ = false;
  } catch (const std::exception&) {
    return;  // The next change to a buffer tries again.
  }
}

bool Directory::listsUnsaved(const std::string& name, const Path& file) {
  const std::string lines = "\n" + readFileIfPresent(unsavedListOf(name)).value_or("");
  return lines.find("\n" + encodePath(file).text() + "\n") != std::string::npos;
}

Task<> Directory::acceptAll() {
  const std::stop_token stop = closing_.get_token();
  while (!stop.stop_requested()) {
    try {
      Fd connection = co_await async::acceptNext(*listener_, stop);
      if (links_.size() < mostLinks && isTrusted(connection)) {
        const auto link = std::make_shared<Link>(std::move(connection), "");
        tasks_.spawn(keep(link, onAccept(*link)));
      }
    } catch (const Failure&) {
      continue;  // Stopped, or out of descriptors for this one.
    }
  }
}

Task<> Directory::keep(std::shared_ptr<Link> link, std::shared_ptr<void> handlers) {
  links_.insert(link);
  co_await link->run();
  handlers.reset();
  links_.erase(link);
}

std::vector<std::string> Directory::others() {
  std::vector<std::string> names;
  if (folder().empty()) return names;
  std::error_code none;
  for (const auto& entry : std::filesystem::directory_iterator(folder(), none)) {
    std::string name = entry.path().filename();
    if (name.starts_with(namePrefix) && name != name_) names.push_back(std::move(name));
  }
  return names;
}

bool Directory::isEditor(const std::string& name) { return name.starts_with(editorPrefix); }

std::vector<std::string> Directory::editors() {
  std::vector<std::string> names;
  if (!usesEditors || folder().empty()) return names;
  if (editorFolders_.empty()) {
    for (Path root = roots_.paths().front();; root = root.parent_path()) {
      editorFolders_.push_back(paths_.workspaceState(root) / folder().filename());
      if (!root.has_relative_path()) break;
    }
  }
  for (const Path& sockets : editorFolders_) {
    std::multimap<std::filesystem::file_time_type, std::string, std::greater<>> byTyping;
    std::error_code none;
    for (const auto& entry : std::filesystem::directory_iterator(sockets, none)) {
      const std::string name = entry.path().filename();
      if (!isEditor(name) || name == name_) continue;
      const auto typedAt = entry.last_write_time(none);
      if (!none) byTyping.emplace(typedAt, sockets == folder() ? name : entry.path().string());
    }
    names.reserve(names.size() + byTyping.size());
    for (auto& [typedAt, name] : byTyping) names.push_back(std::move(name));
  }
  return names;
}

std::shared_ptr<Link> Directory::connect(const std::string& name) {
  if (closing_.stop_requested()) return nullptr;
  const Path socket = folder() / name;
  Fd connection = connectIn(socket.parent_path(), socket.filename());
  if (!connection) {
    if (::access(socket.c_str(), F_OK) != 0) ::unlink(unsavedListOf(name).c_str());
    return nullptr;
  }
  if (!isTrusted(connection)) {
    distrusted_.insert(name);
    return nullptr;
  }
  auto link = std::make_shared<Link>(std::move(connection), name);
  tasks_.spawn(keep(link, nullptr));
  return link;
}

Task<bool> Directory::askAll(std::string method, Json params, async::Duration patience,
                             const Taker& take, std::stop_token stop) {
  std::vector<std::shared_ptr<Link>> links;
  for (const std::string& name : others()) {
    if (std::shared_ptr<Link> link = connect(name)) links.push_back(std::move(link));
  }
  if (links.empty()) co_return true;
  async::Deadline deadline(stop, patience);
  Round round{method, params, take, deadline};
  async::TaskGroup asking;
  for (std::shared_ptr<Link>& link : links) asking.spawn(askInRound(std::move(link), round));
  co_await asking.join();
  co_return round.allAnswered;
}

Task<> Directory::close() {
  closing_.request_stop();
  if (listener_) {
    ::unlink(unsavedListOf(name_).c_str());
    ::unlink((folder() / name_).c_str());
  }
  for (const std::shared_ptr<Link>& link : links_) link->peer().close();
  co_await tasks_.join();
  listener_.reset();
}

}  // namespace lockstep::remote
