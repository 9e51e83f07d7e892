#include "server/drafts/layer.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include <algorithm>
#include <array>
#include <csignal>
#include <mutex>
#include <thread>

#include "base/failure.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "server/drafts/differences.hpp"
#include "server/drafts/ignored.hpp"
#include "server/drafts/pins.hpp"
#include "workspace/disk/entries.hpp"
#include "workspace/paths/generated.hpp"

namespace lockstep::drafts {
namespace {

class CallPreparer final : public sandbox::NoticeObserver {
 public:
  CallPreparer(std::function<void(const sandbox::FileNotice&)> prepare,
               std::shared_ptr<NoticeObserver> next)
      : prepare_(std::move(prepare)), next_(std::move(next)) {}

  int before(const sandbox::FileNotice& notice) override {
    prepare_(notice);
    return next_ ? next_->before(notice) : 0;
  }
  std::optional<std::chrono::milliseconds> idle() override {
    return next_ ? next_->idle() : std::nullopt;
  }

 private:
  std::function<void(const sandbox::FileNotice&)> prepare_;
  std::shared_ptr<NoticeObserver> next_;
};

/// Calls `visit` for all that lies below the folder, until it returns false.
bool everyEntryBelow(
    const tree::Folder& folder, const std::string& path,
    const std::function<bool(const tree::Folder&, const std::string& path)>& visit) {
  tree::requireWalkable(path);
  return std::ranges::all_of(folder.list(), [&](const tree::Folder::Item& item) {
    const std::string child = tree::childPath(path, item.name);
    if (!visit(folder, child)) return false;
    if (item.kind != tree::Kind::folder) return true;
    const std::optional<tree::Folder> inner = folder.child(item.name);
    return inner && everyEntryBelow(*inner, child, visit);
  });
}

bool isReadableNow(int fd) {
  pollfd watched{fd, POLLIN, 0};
  return ::poll(&watched, 1, 0) > 0;
}

}  // namespace

struct Layer::Parts {
  Parts(const Path& draftFolder, std::shared_ptr<Snapshot> snapshot)
      : start(std::move(snapshot)),
        base(draftFolder, start),
        upper(draftFolder, start->overlays().front()) {}

  /// Runs the work with the lock and a `Privilege`.
  template <typename Work>
  auto exclusively(const Work& work) {
    const std::lock_guard lock(mutex);
    const Privilege privilege;
    const ScopeExit release([&] { start->closeRepositories(); });
    return work();
  }

  const Path& root() const { return upper.overlay().target; }
  void catchUp() { mayHaveBuilt = pins.catchUp() || mayHaveBuilt; }
  void pin() {
    if (mayHoldStale.exchange(false)) pins.forgetLookups();
    pins.doubtHardLinks();
    catchUp();
  }
  void watch();
  void settle(const std::vector<std::string>& changed);
  void renewTimes();
  void prepareRename(const std::string& absolute);

  std::mutex mutex;
  std::shared_ptr<Snapshot> start;
  Base base;
  Upper upper;
  Pins pins{*start, upper};
  /// The user may have made files that are newer than the draft's sources, but not made from them.
  bool mayHaveBuilt = true;
  /// A command that has since ended may have kept a lookup from being forgotten.
  std::atomic<bool> mayHoldStale = false;
  /// Closing it ends the watcher.
  Pipe keepWatching = Pipe::open();
  std::thread watcher;
};

void Layer::Parts::watch() {
  std::array<pollfd, 2> waited = {{{keepWatching.read.get(), POLLIN, 0}, {-1, POLLIN, 0}}};
  while (waited[0].revents == 0) {
    // A build beside the sources sends notices without end, so they are taken in batches.
    int pauseMs = 5;
    try {
      exclusively([&] { catchUp(); });
    } catch (const std::exception&) {
      pauseMs = 1000;  // The next barrier fails in the same way, and says why.
    }
    waited[1].fd = pins.noticeFd();
    ::poll(waited.data(), 1, pauseMs);
    ::poll(waited.data(), waited.size(), -1);
  }
}

void Layer::Parts::settle(const std::vector<std::string>& changed) {
  pin();
  bool showsThrough = false;
  for (const std::string& path : changed) {
    if (showsThrough && mayHaveBuilt) break;
    // Git's objects show through, and a commit or a repack also changes the top of its folder.
    if (workspace::gitFolderOf(path)) showsThrough = true;
    if (workspace::gitFolderOf(path) || checkpoints::isEditorsOwnFile(tree::baseName(path)))
      continue;
    const std::optional<Snapshot::Entry> entry = start->find(path);
    const Upper::Has has = upper.at(path);
    if ((entry && entry->isKept()) || has == Upper::Has::deleted || has == Upper::Has::file)
      continue;
    showsThrough = true;
    if (tree::Stamp::of(tree::absolutePath(upper.overlay().real(), path))) mayHaveBuilt = true;
  }
  if (showsThrough) pins.forgetLookups();
}

/// Makes the files that differ from the user's newer than anything that the user has built. They
/// keep their order, except that the draft's own changes come after what was only pinned.
void Layer::Parts::renewTimes() {
  std::vector<std::tuple<bool, int64_t, std::string>> files;
  for (const std::string& path : Written::find(*start, base, upper).tracked) {
    const std::optional<tree::Folder> folder = upper.open(tree::parentPath(path));
    const auto stamp = folder ? folder->stamp(std::string(tree::baseName(path))) : std::nullopt;
    if (!folder || !stamp || stamp->kind() != tree::Kind::file) continue;
    const std::optional<Snapshot::Entry> entry = start->find(path);
    const bool isOwn = !entry || !start->isUnchanged(*entry, *folder, *stamp);
    files.emplace_back(isOwn, isOwn ? stamp->modified : 0, path);
  }
  std::ranges::sort(files);
  std::chrono::nanoseconds time = std::chrono::system_clock::now().time_since_epoch();
  int64_t previous = 0;
  for (const auto& [isOwn, modified, path] : files) {
    if (std::exchange(previous, modified) != modified) time += std::chrono::microseconds(1);
    constexpr int64_t billion = 1'000'000'000;
    const std::array<timespec, 2> times = {
        {{0, UTIME_OMIT}, {time.count() / billion, time.count() % billion}}};
    if (const std::optional<tree::Folder> folder =
            tree::Folder::open(root(), tree::parentPath(path))) {
      const std::string name(tree::baseName(path));
      ::utimensat(folder->fd(), name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
    }
  }
}

/// An overlay renames only a folder that has no part in a lower layer. This copies all of it up and
/// cuts it off, which changes nothing that can be seen, however far it gets.
void Layer::Parts::prepareRename(const std::string& absolute) {
  const std::string path = Path(absolute).lexically_relative(root());
  const workspace::SensitivePaths sensitive(start->facts().sensitive);
  // A folder with a hidden or protected file stays in use, so its rename would fail anyway.
  const auto mayCopy = [&](const tree::Folder& /*parent*/, const std::string& entry) {
    return !workspace::gitFolderOf(entry) && !sensitive.isCertain(entry);
  };
  const auto copyUp = [](const tree::Folder& parent, const std::string& entry) {
    return ::fchownat(parent.fd(), std::string(tree::baseName(entry)).c_str(),
                      static_cast<uid_t>(-1), static_cast<gid_t>(-1), AT_SYMLINK_NOFOLLOW) == 0;
  };
  {
    const std::optional<tree::Folder> folder = tree::Folder::open(root(), path);
    const std::optional<tree::Folder> own = upper.open(path);
    const bool hasLower = tree::Folder::open(upper.overlay().real(), path) ||
                          tree::Folder::open(upper.overlay().start(), path) ||
                          start->find(path).has_value();
    if (!folder || !hasLower || (own && isOpaque(own->fd())) || !mayCopy(*folder, path) ||
        !everyEntryBelow(*folder, path, mayCopy) || !everyEntryBelow(*folder, path, copyUp)) {
      return;
    }
  }
  upper.copyUp(path);
  upper.seal(path);
  pins.forgetLookups();
}

std::unique_ptr<Layer> Layer::enter(const Path& draftFolder) {
  auto start = std::make_shared<Snapshot>(draftFolder);
  enterOverlays(start->overlays(), start->facts().enclosing);
  return std::unique_ptr<Layer>(new Layer(std::make_unique<Parts>(draftFolder, std::move(start))));
}

Layer::Layer(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {
  // In a new draft, only the settings are read before the first barrier, so the rest is compared
  // while the server starts.
  if (parts_->upper.isNew()) {
    parts_->exclusively([&] { parts_->pins.pinOnly({".lockstep", ".mcp.json"}); });
  } else {
    pin();
  }
  // The thread inherits this, so that signals go to the server's own threads.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  const ScopeExit restore([&] { ::pthread_sigmask(SIG_SETMASK, &before, nullptr); });
  parts_->watcher = std::thread(&Parts::watch, parts_.get());
}

Layer::~Layer() {
  parts_->keepWatching.write.reset();
  parts_->watcher.join();
}

void Layer::pin() {
  parts_->exclusively([&] { parts_->pin(); });
}

std::vector<std::string> Layer::takeWarnings() {
  return parts_->exclusively([&] { return parts_->pins.takeWarnings(); });
}

std::vector<Difference> Layer::changes() {
  return parts_->exclusively([&] {
    parts_->pin();
    return differencesOfDraft(*parts_->start, parts_->base, parts_->upper);
  });
}

std::vector<std::string> Layer::ignoredChanges() {
  const std::set<std::string> paths = parts_->exclusively([&] {
    parts_->pin();
    return Written::find(*parts_->start, parts_->base, parts_->upper).ignored;
  });
  return {paths.begin(), paths.end()};
}

std::vector<Difference> Layer::workspaceChanges() {
  return parts_->exclusively([&] {
    parts_->pin();
    return differencesOfWorkspace(*parts_->start, parts_->base);
  });
}

void Layer::moveBase(const Files& files) {
  parts_->exclusively([&] { parts_->base.move(files); });
}

void Layer::put(const Files& files) {
  const Path& root = parts_->root();
  parts_->exclusively([&] {
    parts_->pin();
    for (const auto& [path, content] : files) {
      if (path.starts_with('/') || std::ranges::count(split(path, '/'), "..") > 0)
        throw Failure(Fault::outsideWorkspace, path + " is outside the workspace.");
      const auto folder = content ? std::nullopt : tree::Folder::open(root, tree::parentPath(path));
      if (!folder) continue;
      ::unlinkat(folder->fd(), std::string(tree::baseName(path)).c_str(), 0);
      // As git does, and so that a file can take a folder's place.
      std::string_view emptied = tree::parentPath(path);
      while (!emptied.empty() && tree::removeEmptyFolder(root, emptied))
        emptied = tree::parentPath(emptied);
    }
    for (const auto& [path, content] : files) {
      if (!content) continue;
      workspace::makeFoldersFor({root, path, path});
      const std::optional<tree::Folder> folder = tree::Folder::holding(root, path);
      if (!folder || !placeFile(*folder, std::string(tree::baseName(path)), content->bytes(),
                                modeOfContent(*content))) {
        throw Failure(Fault::conflict,
                      fmt::format("Cannot write {} in the draft: something is in its way.", path));
      }
    }
  });
}

Layer::CommandStart Layer::prepareCommand() {
  return parts_->exclusively([&] {
    parts_->pin();
    // Nothing watches a git directory outside the root.
    for (const Overlay& overlay : parts_->start->overlays()) {
      if (overlay.target != parts_->root()) forgetLookups(overlay.target);
    }
    const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
    if (parts_->mayHaveBuilt) parts_->renewTimes();
    parts_->mayHaveBuilt = false;
    return CommandStart{parts_->pins.generation(), now.count()};
  });
}

bool Layer::commandEnded(const CommandStart& start) {
  if (parts_->pins.generation() != start.generation) parts_->mayHoldStale = true;
  try {
    return parts_->exclusively([&] {
      parts_->catchUp();
      if (!parts_->pins.userBuilds().since(start.time, parts_->upper)) return false;
      parts_->mayHaveBuilt = parts_->mayHoldStale = true;
      return !Written::find(*parts_->start, parts_->base, parts_->upper).tracked.empty();
    });
  } catch (const std::exception&) {
    return true;  // The next barrier fails in the same way, and says why.
  }
}

void Layer::releaseMemory() {
#ifdef __GLIBC__
  ::malloc_trim(0);
#endif
}

std::shared_ptr<sandbox::NoticeObserver> Layer::observer(
    std::shared_ptr<sandbox::NoticeObserver> next) {
  const auto prepare = [&parts = *parts_](const sandbox::FileNotice& notice) {
    using Kind = sandbox::FileNotice::Kind;
    const auto isInside = [&](const std::string& path) {
      return path != parts.root().native() && isWithin(path, parts.root());
    };
    if (!isInside(notice.path)) return;
    const std::lock_guard lock(parts.mutex);
    // Otherwise the call could copy up what the user has just written.
    if (isReadableNow(parts.pins.noticeFd())) {
      const Privilege privilege;
      parts.catchUp();
    }
    if ((notice.kind != Kind::rename && notice.kind != Kind::exchange) || !isInside(notice.source))
      return;
    for (const std::string& moved : {notice.source, notice.path}) {
      const std::optional<tree::Stamp> stamp = tree::Stamp::of(moved);
      if (stamp && stamp->kind() == tree::Kind::folder) {
        const Privilege privilege;
        parts.prepareRename(moved);
      }
      if (notice.kind != Kind::exchange) break;
    }
  };
  return std::make_shared<CallPreparer>(prepare, std::move(next));
}

tree::Underlay Layer::underlay() {
  Parts& parts = *parts_;
  return {.root = parts.root(),
          .beneath = parts.upper.overlay().real(),
          .settle =
              [&parts](const std::vector<std::string>& changed) {
                parts.exclusively([&] { parts.settle(changed); });
              },
          .generation = [&parts] { return parts.pins.generation(); }};
}

}  // namespace lockstep::drafts
