#include "server/targets/outgoing.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/base64.hpp"
#include "base/text.hpp"
#include "sandbox/private_folder.hpp"
#include "server/drafts/layer.hpp"
#include "server/drafts/record.hpp"
#include "server/review/history.hpp"
#include "server/targets/untrusted.hpp"
#include "server/targets/wire.hpp"
#include "workspace/scan/ignore.hpp"

namespace lockstep::targets {
namespace {

/// The copy lies at another path, so an absolute link into the workspace goes as a relative one.
std::string linkForCopy(const Path& root, const std::string& path, std::string_view target) {
  Path place = target;
  if (!place.is_absolute()) return std::string(target);
  // The workspace may have been named by way of a link.
  std::error_code ignored;
  if (!isWithin(place, root))
    place = std::filesystem::weakly_canonical(place.parent_path(), ignored) / place.filename();
  if (!isWithin(place.lexically_normal(), root)) return std::string(target);
  return place.lexically_relative((root / path).parent_path());
}

}  // namespace

bool Outgoing::mayLeave(const std::string& path) {
  const Path absolute = session_.view().root() / path;
  if (!locator_ || locator_->isSensitive(absolute)) return false;
  for (Path place = absolute; place.has_relative_path(); place = place.parent_path()) {
    if (hidden_.contains(place)) return false;
  }
  if (!isValidUtf8(path)) unreadable_.push_back(path);
  return isValidUtf8(path);
}

void Outgoing::add(const std::string& path, const std::optional<workspace::Content>& content) {
  std::string_view bytes = workspace::bytesIn(content).value_or("");
  std::string link;
  if (content && content->symlink) {
    link = linkForCopy(session_.view().root(), path, bytes);
    bytes = link;
  }
  size_t offset = 0;
  do {
    const std::string_view piece = bytes.substr(offset, batchBytes);
    Json item{{"path", path}};
    if (content) item.set("data", toBase64(piece)).set("mode", content->mode.value_or(0644));
    if (content && content->symlink) item.set("link", true);
    if (offset > 0) item.set("append", true);
    if (batches_.empty() || batchSize_ >= batchBytes) {
      batches_.emplace_back();
      batchSize_ = 0;
    }
    batches_.back().edit("files").push(std::move(item));
    batchSize_ += path.size() + piece.size();
    offset += piece.size();
  } while (offset < bytes.size());
  // They go with this file anyway. Now the worker keeps them from the model and the log.
  for (std::string& secret : redactor_.valuesIn(bytes)) {
    if (isValidUtf8(secret)) batches_.back().edit("secrets").push(std::move(secret));
    if (repeatsSecret_.empty()) repeatsSecret_ = path;
  }
  ++files_;
  bytes_ += bytes.size();
}

Task<> Outgoing::flush() {
  std::vector<Json> batches = std::exchange(batches_, {});
  batchSize_ = 0;
  for (Json& batch : batches) co_await send_(std::move(batch));
}

Task<> Outgoing::sendBase(std::stop_token stop) {
  view::View& view = session_.view();
  const std::vector<index::SensitivePath> sensitive = co_await view.index.sensitivePaths(stop);
  for (const index::SensitivePath& one : sensitive) hidden_.insert(one.path);
  locator_.emplace(view.files.locator);
  redactor_ = session_.redactor();
  std::optional<drafts::Base> base;
  std::vector<std::string> paths;
  size_t next = 0;
  const auto readSome = [&] {
    if (!base) paths = base.emplace(drafts::folderOf(session_.folder())).paths();
    for (; next < paths.size() && batches_.size() <= 1 && batchSize_ < batchBytes; ++next) {
      if (!mayLeave(paths[next])) continue;
      try {
        add(paths[next], base->read(paths[next]));
      } catch (const Failure&) {
        unreadable_.push_back(paths[next]);
      }
    }
  };
  do {
    co_await async::offload(readSome);
    co_await flush();
  } while (next < paths.size());
}

Task<> Outgoing::sendChanges() {
  drafts::Layer& layer = *session_.project().heldDraft().layer;
  const review::History history = co_await review::History::load(session_);
  const Path root = session_.view().root();
  const auto readAll = [&] {
    std::vector<drafts::Difference> changes = layer.changes();
    // A file may have made way for a folder of its name, or the other way round.
    std::ranges::stable_partition(changes, [](const auto& change) { return !change.now; });
    for (const drafts::Difference& change : changes) {
      if (!mayLeave(change.path)) continue;
      if (change.unreadable) {
        unreadable_.push_back(change.path);
      } else {
        add(change.path, change.now);
      }
    }
    // The ignored files that the agent wrote. By the digest, none of them is the user's own.
    const workspace::IgnoreRules rules = workspace::IgnoreRules::forRoot(root);
    for (const auto& [path, logged] : history.whole.changes) {
      const std::optional<std::string>& written = logged.back().after.digest;
      if (!written || !isPlainPath(path) || isControlPath(path)) continue;
      if (!rules.ignoresPath(path, false) || !mayLeave(path)) continue;
      try {
        const workspace::DiskFile file = workspace::readDisk({root, path, path});
        if (workspace::digestIn(file.content) == written) add(path, file.content);
      } catch (const Failure&) {
        unreadable_.push_back(path);
      }
    }
  };
  co_await async::offload(readAll);
  co_await flush();
  // From here on this process mostly waits, perhaps beside a hundred others.
  drafts::Layer::releaseMemory();
}

std::string Outgoing::summary() const {
  std::string text = fmt::format("It has {} file{} ({} KB), and no sensitive one.", files_,
                                 files_ == 1 ? "" : "s", (bytes_ + 999) / 1000);
  if (!repeatsSecret_.empty())
    text += fmt::format(" But {} repeats one of your secrets.", printable(repeatsSecret_));
  if (unreadable_.empty()) return text;
  return fmt::format("{} {} could not be sent, such as {}.", text, unreadable_.size(),
                     printable(unreadable_.front()));
}

void writeFiles(const Path& root, const Json& files) {
  for (const Json& file : files.items()) {
    const Path path = file["path"].text();
    if (!isPlainPath(path.native()))
      throw Failure(Fault::outsideWorkspace, "A path leads outside.");
    const Fd folder = sandbox::makeFolderBeneath(root, path.parent_path());
    if (!file["append"].boolean()) sandbox::removeTree(root / path);
    if (!file.contains("data")) {
      // As git does, leave no folder empty.
      Path empty = path.parent_path();
      while (!empty.empty() && ::rmdir((root / empty).c_str()) == 0) empty = empty.parent_path();
      continue;
    }
    const std::string bytes = fromBase64(file["data"].text()).value_or("");
    const std::string name = path.filename();
    if (file["link"].boolean()) {
      sandbox::linkBeneath(root, path, bytes);
      continue;
    }
    // It may be a later piece of a read-only file.
    std::ignore = ::fchmodat(folder.get(), name.c_str(), S_IRUSR | S_IWUSR, 0);
    const Fd opened(::openat(folder.get(), name.c_str(),
                             O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, S_IRUSR));
    if (!opened) throwSystemError("Cannot write " + path.string());
    writeAll(opened.get(), bytes, path.native());
    ::fchmod(opened.get(), static_cast<mode_t>(file["mode"].integer()) & 0777);
  }
}

}  // namespace lockstep::targets
