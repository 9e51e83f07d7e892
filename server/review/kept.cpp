#include "server/review/kept.hpp"

#include <functional>
#include <set>

#include "server/events/kept.hpp"

namespace lockstep::review {

Task<> markKept(call::SessionContext& session, DiffResult& diff) {
  std::set<std::string> kept;
  std::vector<std::string> types = events::typesOf<events::ReviewKept>();
  std::function<void(const events::Event&)> visit = [&](const events::Event& event) {
    const auto logged = events::decode<events::ReviewKept>(event.data);
    kept.insert(logged.hunks.begin(), logged.hunks.end());
  };
  co_await session.replay(std::move(types), std::move(visit));
  for (auto* files : {&diff.files, &diff.uncertain}) {
    for (FileView& file : *files) {
      for (HunkView& hunk : file.hunks) hunk.kept = kept.contains(hunk.id);
    }
  }
}

void keep(call::SessionContext& session, const workspace::Roots& roots, const DiffResult& diff,
          const KeepParams& params) {
  const Path& root = roots.paths().front();
  const Path place = (root / params.path.value_or("")).lexically_normal();
  std::set<std::string> missing;
  if (params.hunks) missing.insert(params.hunks->begin(), params.hunks->end());
  bool pathFound = !params.path;
  events::ReviewKept event;
  for (const auto* files : {&diff.files, &diff.uncertain}) {
    for (const FileView& file : *files) {
      if (params.path && !isWithin(root / file.path, place)) continue;
      pathFound = true;
      for (const HunkView& hunk : file.hunks) {
        const bool chosen = !params.hunks || missing.erase(hunk.id) > 0;
        if (chosen && !hunk.kept) event.hunks.push_back(hunk.id);
      }
    }
  }
  if (!pathFound || !missing.empty()) {
    throw Failure(Fault::notFound,
                  "Not all of that is among this session's changes. Ask for session/diff again.");
  }
  if (!event.hunks.empty()) session.record(std::move(event));
}

}  // namespace lockstep::review
