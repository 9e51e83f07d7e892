#include "workspace/scan/walk.hpp"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "workspace/scan/ignore.hpp"

namespace lockstep::workspace {
namespace {

/// How many entries a thread takes at a time, so that one huge folder is shared too.
constexpr size_t walkBatch = 128;

/// An open folder and what it holds.
struct Listing {
  tree::Folder folder;
  /// Empty, or ends in a slash.
  std::string prefix;
  IgnoreRules rules;
  std::vector<tree::Folder::Item> entries;
};

std::shared_ptr<Listing> listFolder(std::optional<tree::Folder> folder, std::string prefix) {
  if (!folder) return nullptr;
  auto listing = std::make_shared<Listing>(Listing{std::move(*folder), std::move(prefix)});
  listing->entries = listing->folder.list();
  return listing;
}

/// Null for a folder that is gone or cannot be read, which is no reason to fail the walk.
std::shared_ptr<Listing> listChild(const Listing& parent, const std::string& name) {
  try {
    return listFolder(parent.folder.child(name), parent.prefix + name + '/');
  } catch (const Failure&) {
    return nullptr;
  }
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
    const std::shared_ptr<Listing> listing = listChild(parent, name);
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
      if (listing.rules.ignores(name, kind == tree::Kind::folder)) continue;
      relative.replace(listing.prefix.size(), std::string::npos, name);
      if (visit_({&listing.folder, &name, relative, kind, thread}) && kind == tree::Kind::folder) {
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
  const std::shared_ptr<Listing> top =
      listFolder(tree::Folder::open(start.root, start.relative, tree::Folder::Purpose::namedPath),
                 start.relative.empty() ? "" : start.relative + '/');
  if (!top) return;
  top->rules = rulesIn(start);
  Walker(visit, stop).run(top);
}

}  // namespace lockstep::workspace
