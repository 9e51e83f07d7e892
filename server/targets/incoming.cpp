#include "server/targets/incoming.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "base/base64.hpp"
#include "base/digest.hpp"
#include "base/text.hpp"
#include "server/drafts/layer.hpp"
#include "server/drafts/merge_changes.hpp"
#include "server/review/evidence.hpp"
#include "server/targets/untrusted.hpp"
#include "workspace/checkpoints/version.hpp"

namespace lockstep::targets {
namespace {

using events::LoggedChange;

bool isLinkSide(const LoggedChange::Side& side) { return side.mode == checkpoints::linkMode; }

std::string whyNotKept(const LoggedChange& file) {
  return printable(firstLine(file.notKept.value_or("it is too large, or was not kept"), 200));
}

/// Everything here blocks.
class Arrival {
 public:
  explicit Arrival(session::Recorder& session)
      : locator_(session.view().files.locator),
        root_(session.view().root()),
        store_(session.view().review.store()),
        layer_(*session.project().heldDraft().layer) {}

  /// Each is a path, and why it stays behind.
  std::vector<std::string> leftOut;
  /// As `copy/read` takes them.
  std::deque<Json> wanted;

  void choose(const std::vector<LoggedChange>& files) {
    std::set<std::string> asked;
    for (const LoggedChange& file : files) {
      if (isControlPath(file.path)) {
        leaveOut(file, "it belongs to git or to Lockstep");
      } else if (locator_.isSensitive(root_ / file.path)) {
        leaveOut(file, "it is sensitive");
      } else if (file.hasIds()) {
        leaveOut(file, whyNotKept(file));
      } else {
        chosen_.push_back(&file);
        for (const std::optional<std::string>& digest : {file.before.digest, file.after.digest}) {
          // Even what the store has is asked for. A digest alone must not get a file from there.
          if (digest && asked.insert(*digest).second)
            wanted.push_back({{"digest", *digest}, {"path", file.path}});
        }
      }
    }
    // Removals make room for the rest, and nothing is written through a new link.
    std::ranges::stable_sort(chosen_, {}, [](const LoggedChange* file) {
      return std::pair(file->after.exists, isLinkSide(file->after));
    });
  }

  /// The answers to the first of `wanted`.
  void take(const Json::Array& contents) {
    if (contents.empty() || contents.size() > wanted.size())
      throw Failure(Fault::denied, "It did not send the files that it was asked for.");
    for (const Json& content : contents) {
      const Json item = std::move(wanted.front());
      wanted.pop_front();
      if (content.isNull()) continue;
      const std::string& digest = item["digest"].text();
      const std::optional<std::string> bytes = fromBase64(content.text());
      if (!bytes || bytes->size() > largestReturnedFile || digestOf(*bytes) != digest) {
        throw Failure(Fault::denied, fmt::format("What it sent for {} is not what its log says.",
                                                 printable(item["path"].text())));
      }
      store_.put(digest, *bytes);
      received_.insert(digest);
    }
  }

  void write() {
    for (const LoggedChange* file : chosen_) {
      try {
        write(*file);
      } catch (const Failure& failure) {
        leaveOut(*file, failure.what());
      }
    }
  }

 private:
  void leaveOut(const LoggedChange& file, std::string_view why) {
    leftOut.push_back(fmt::format("{} ({})", printable(firstLine(file.path, 200)), why));
  }

  void write(const LoggedChange& file) {
    const Path place = root_ / file.path;
    if (workspace::realPath(place, workspace::LastLink::keep) != place)
      throw Failure(Fault::denied, "it lies behind a link");
    std::optional<workspace::Content> content;
    if (file.after.exists) {
      const std::string digest = file.after.digest.value_or("");
      std::optional<std::string> bytes;
      if (received_.contains(digest)) bytes = store_.get(digest);
      if (!bytes) throw Failure(Fault::tooLarge, whyNotKept(file));
      content.emplace(std::move(*bytes));
      content->symlink = isLinkSide(file.after);
      if (content->symlink) requireHarmless(file.path, content->bytes());
      if (!content->symlink && file.after.mode != 0) content->mode = file.after.mode & 0777;
    }
    layer_.put({{file.path, std::move(content)}});
  }

  void requireHarmless(const std::string& path, const std::string& target) const {
    const std::optional<std::string> place = placeOfLink(path, target);
    if (!place) throw Failure(Fault::denied, "it is a link that leads out of the workspace");
    if (isControlPath(*place) || locator_.isSensitive(root_ / *place))
      throw Failure(Fault::denied, "it is a link to a sensitive or protected path");
  }

  const edits::Locator locator_;
  const Path root_;
  checkpoints::Store& store_;
  drafts::Layer& layer_;
  std::vector<const LoggedChange*> chosen_;
  std::set<std::string> received_;
};

/// One file's digests. An empty one stands for no file.
struct LoggedVersions {
  /// By `seq`. The first is what it was before the log's first change.
  std::map<int64_t, std::string> since;
  std::string now;
};

std::string digestOfSide(const LoggedChange::Side& side) {
  return side.exists ? side.digest.value_or("unknown") : "";
}

std::string digestOnDisk(const Path& root, const std::string& path) {
  try {
    return workspace::digestIn(workspace::readDisk({root, path, path}).content).value_or("");
  } catch (const Failure&) {
    return {};
  }
}

}  // namespace

Task<> bringHome(session::Recorder& session, const events::FilesChanged& changed,
                 const Fetch& fetch) {
  constexpr size_t mostInRequest = 500;
  Arrival arrival(session);
  co_await async::offload([&] { arrival.choose(changed.files); });
  while (!arrival.wanted.empty()) {
    Json params;
    for (size_t index = 0; index < std::min(mostInRequest, arrival.wanted.size()); ++index)
      params.edit("wanted").push(arrival.wanted[index]);
    const Json answer = co_await fetch(std::move(params));
    co_await async::offload([&] { arrival.take(answer.items()); });
  }
  co_await async::offload([&] { arrival.write(); });

  if (arrival.leftOut.empty()) co_return;
  session.notice(call::Level::warning,
                 fmt::format("These changes stay on the target, and are not in the draft: {}.",
                             drafts::listBriefly(arrival.leftOut)));
}

review::ChangesByPath changesThatArrived(review::ChangesByPath logged, const Path& root) {
  for (auto& [path, steps] : logged) {
    std::erase_if(steps, [](const LoggedChange& step) {
      return step.hasIds() || (step.after.exists && !step.after.digest);
    });
    if (steps.empty()) continue;
    const std::string now = digestOnDisk(root, path);
    while (!steps.empty() && digestOfSide(steps.back().after) != now) steps.pop_back();
  }
  std::erase_if(logged, [](const auto& file) { return file.second.empty(); });
  return logged;
}

Task<review::EvidenceResult> evidenceByLog(session::Recorder& session) {
  std::map<std::string, LoggedVersions> files;
  std::map<int64_t, events::CommandRecorded> commands;
  const std::function<void(const events::Event&)> visit = [&](const events::Event& event) {
    if (const auto command = event.as<events::CommandRecorded>()) commands[event.seq] = *command;
    const auto changed = event.as<events::FilesChanged>();
    if (!changed) return;
    for (const LoggedChange& file : changed->files) {
      if (file.hasIds() || !isPlainPath(file.path)) continue;
      files[file.path].since.try_emplace(0, digestOfSide(file.before));
      files[file.path].since[event.seq] = digestOfSide(file.after);
    }
  };
  const auto types = events::typesOf<events::CommandRecorded, events::FilesChanged>();
  co_await session.replay(types, visit);
  const Path root = session.view().root();
  co_await async::offload([&] {
    for (auto& [path, versions] : files) versions.now = digestOnDisk(root, path);
  });
  review::EvidenceResult evidence;
  evidence.commands.reserve(commands.size());
  for (const auto& [seq, record] : commands) {
    std::vector<std::string> changed;
    for (const auto& [path, versions] : files) {
      if (std::prev(versions.since.upper_bound(seq))->second != versions.now)
        changed.push_back(path);
    }
    evidence.commands.push_back(review::judge(record, std::move(changed)));
  }
  co_return evidence;
}

}  // namespace lockstep::targets
