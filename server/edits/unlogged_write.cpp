#include "server/edits/unlogged_write.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/failure.hpp"
#include "workspace/text/merge.hpp"

namespace lockstep::edits {
namespace {

using events::FilesChanged;
using events::LoggedChange;

/// The user may have gone on working in the file since.
bool showsChange(const LoggedChange& change, const workspace::FileState& now,
                 checkpoints::Store& store) {
  if (now.digest() == change.after.digest) return true;
  if (!now.content || !change.after.digest) return false;
  if (!change.before.digest) return true;
  const std::optional<std::string> before = store.get(*change.before.digest);
  const std::optional<std::string> after = store.get(*change.after.digest);
  return before && after && workspace::containsChange(*before, *after, now.content->bytes());
}

}  // namespace

Task<> UnloggedWrite::begin(FilesChanged planned) const {
  // For the line's frame, and the modes that are known only afterwards.
  const size_t margin = 1024 + (32 * planned.files.size());
  const size_t size = co_await async::offload([&] {
    const std::string text = events::encode(std::move(planned)).dump();
    writePrivateFile(path(), text, Durability::cached);
    return text.size();
  });
  session_.makeRoom(size + margin);
}

void UnloggedWrite::end() const { ::unlink(path().c_str()); }

bool UnloggedWrite::exists() const { return ::access(path().c_str(), F_OK) == 0; }

Task<bool> UnloggedWrite::isLogged(const FilesChanged& planned) const {
  bool logged = false;
  std::vector<std::string> types = events::typesOf<FilesChanged>();
  std::function<void(const events::Event&)> visit = [&](const events::Event& event) {
    const auto last = events::decode<FilesChanged>(event.data);
    logged =
        last.callId == planned.callId && last.action == planned.action && !last.files.empty() &&
        std::ranges::any_of(planned.files, [&](const auto& file) {
          return file.path == last.files.front().path && file.before == last.files.front().before;
        });
  };
  co_await session_.replay(std::move(types), std::move(visit));
  co_return logged;
}

Task<> UnloggedWrite::recover(const workspace::Roots& roots, Buffers& buffers,
                              checkpoints::Store& store) const {
  FilesChanged event = co_await async::offload([&] {
    try {
      return events::decode<FilesChanged>(Json::parse(readFileIfPresent(path()).value_or("{}")));
    } catch (const Failure&) {
      return FilesChanged();  // A power cut can leave it torn.
    }
  });
  const bool logged = co_await isLogged(event);
  if (logged) event.files.clear();

  bool made = false;
  std::vector<LoggedChange> planned = std::exchange(event.files, {});
  for (LoggedChange& change : planned) {
    try {
      const std::vector<workspace::RootedPath> file(
          1, roots.resolve(change.path, workspace::LastLink::keep));
      const std::vector<workspace::FileState> now =
          co_await buffers.states(file, std::stop_token());
      const LoggedChange::Side side = LoggedChange::Side::of(now.front().content);
      if (side == change.before) continue;
      if (change.after.exists && change.after.mode == 0) change.after.mode = side.mode;
      if (!made)
        made = co_await async::offload([&] { return showsChange(change, now.front(), store); });
      event.files.push_back(std::move(change));
    } catch (const Failure&) {
      continue;  // What cannot be read does not hold the change.
    }
  }
  if (made) session_.record(std::move(event));
  end();
}

}  // namespace lockstep::edits
