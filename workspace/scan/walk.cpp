#include "workspace/scan/walk.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "workspace/disk/folder.hpp"
#include "workspace/scan/ignore.hpp"

namespace lockstep::workspace {
namespace {

/// How many entries a thread takes at a time, so that one huge folder is shared too.
constexpr size_t walkBatch = 128;

struct CloseListing {
  void operator()(DIR* stream) const { ::closedir(stream); }
};

/// An open folder and what it holds.
struct Listing {
  struct Entry {
    std::string name;
    EntryKind kind = EntryKind::other;
  };

  std::unique_ptr<DIR, CloseListing> stream;
  /// Empty, or ends in a slash.
  std::string prefix;
  IgnoreRules rules;
  std::vector<Entry> entries;

  int fd() const { return ::dirfd(stream.get()); }
};

EntryKind kindOf(int folder, const dirent& entry) {
  unsigned type = entry.d_type;
  struct stat status{};
  if (type == DT_UNKNOWN && ::fstatat(folder, entry.d_name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
    type = IFTODT(status.st_mode);
  }
  if (type == DT_REG) return EntryKind::file;
  if (type == DT_DIR) return EntryKind::folder;
  return type == DT_LNK ? EntryKind::link : EntryKind::other;
}

/// Null for a folder that is gone or cannot be read.
std::shared_ptr<Listing> listFolder(Fd folder, std::string prefix) {
  auto listing = std::make_shared<Listing>();
  if (folder) listing->stream.reset(::fdopendir(folder.get()));
  if (!listing->stream) return nullptr;
  folder.release();
  listing->prefix = std::move(prefix);
  while (const dirent* entry = ::readdir(listing->stream.get())) {
    const std::string_view name = entry->d_name;
    if (name == "." || name == "..") continue;
    listing->entries.push_back({std::string(name), kindOf(listing->fd(), *entry)});
  }
  std::sort(listing->entries.begin(), listing->entries.end(),
            [](const auto& left, const auto& right) { return left.name < right.name; });
  return listing;
}

class Walker {
 public:
  Walker(const std::function<bool(const WalkEntry&)>& visit, std::stop_token stop)
      : visit_(visit), stop_(std::move(stop)) {}

  void run(const std::shared_ptr<const Listing>& top) {
    share(top);
    {
      std::vector<std::jthread> helpers;
      for (size_t thread = 1; thread < walkThreads(); ++thread) {
        helpers.emplace_back([this, thread] { work(thread); });
      }
      work(0);
    }
    if (error_) std::rethrow_exception(error_);
  }

 private:
  /// Entries of a folder to visit or, with `enter`, one to go into.
  struct Job {
    std::shared_ptr<const Listing> listing;
    size_t first = 0;
    bool enter = false;
  };

  void work(size_t thread) {
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return error_ || !jobs_.empty() || busy_ == 0; });
      if (error_ || jobs_.empty()) break;
      const Job job = std::move(jobs_.back());
      jobs_.pop_back();
      ++busy_;
      lock.unlock();
      const std::exception_ptr error = attempt(job, thread);
      lock.lock();
      --busy_;
      if (error) error_ = error;
    }
    changed_.notify_all();
  }

  std::exception_ptr attempt(const Job& job, size_t thread) {
    try {
      if (job.enter) {
        enter(*job.listing, job.listing->entries[job.first].name);
      } else {
        visitBatch(job, thread);
      }
      return nullptr;
    } catch (...) {
      return std::current_exception();
    }
  }

  void enter(const Listing& parent, const std::string& name) {
    Fd folder(::openat(parent.fd(), name.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    const std::shared_ptr<Listing> listing =
        listFolder(std::move(folder), parent.prefix + name + '/');
    if (!listing) return;
    const bool hasRules =
        std::any_of(listing->entries.begin(), listing->entries.end(),
                    [](const auto& entry) { return IgnoreRules::isIgnoreFile(entry.name); });
    listing->rules = hasRules ? parent.rules.enter(name) : parent.rules.enterPlain(name);
    share(listing);
  }

  void visitBatch(const Job& job, size_t thread) {
    const Listing& listing = *job.listing;
    const size_t end = std::min(job.first + walkBatch, listing.entries.size());
    std::vector<Job> subfolders;
    std::string relative = listing.prefix;
    for (size_t index = job.first; index < end; ++index) {
      if (stop_.stop_requested()) throw Cancelled();
      const auto& [name, kind] = listing.entries[index];
      if (listing.rules.ignores(name, kind == EntryKind::folder)) continue;
      relative.replace(listing.prefix.size(), std::string::npos, name);
      if (visit_({listing.fd(), name.c_str(), relative, kind, thread}) &&
          kind == EntryKind::folder) {
        subfolders.push_back({job.listing, index, true});
      }
    }
    push(subfolders);
  }

  void share(const std::shared_ptr<const Listing>& listing) {
    std::vector<Job> batches;
    for (size_t first = 0; first < listing->entries.size(); first += walkBatch) {
      batches.push_back({listing, first, false});
    }
    push(batches);
  }

  /// A stack keeps the walk deep rather than wide, and so few folders open.
  void push(const std::vector<Job>& jobs) {
    if (jobs.empty()) return;
    const std::lock_guard lock(mutex_);
    jobs_.insert(jobs_.end(), jobs.rbegin(), jobs.rend());
    if (jobs_.size() > 1) changed_.notify_all();
  }

  const std::function<bool(const WalkEntry&)>& visit_;
  std::stop_token stop_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Job> jobs_;
  size_t busy_ = 0;
  std::exception_ptr error_;
};

}  // namespace

size_t walkThreads() {
  static const size_t count = std::clamp<size_t>(std::thread::hardware_concurrency(), 1, 12);
  return count;
}

IgnoreRules rulesIn(const RootedPath& folder) {
  IgnoreRules rules = IgnoreRules::forRoot(folder.root);
  if (folder.relative.empty()) return rules;
  for (const std::string_view name : split(folder.relative, '/')) rules = rules.enter(name);
  return rules;
}

void walk(const RootedPath& start, const std::function<bool(const WalkEntry&)>& visit,
          const std::stop_token& stop) {
  const std::shared_ptr<Listing> top = listFolder(
      openFolder(start.root, start.relative), start.relative.empty() ? "" : start.relative + '/');
  if (!top) return;
  top->rules = rulesIn(start);
  Walker(visit, stop).run(top);
}

}  // namespace lockstep::workspace
