#include "server/review/evidence.hpp"

#include <functional>
#include <utility>

namespace lockstep::review {

events::CommandRecorded recordOf(const CommandStart& start, const workspace::Roots& roots) {
  events::CommandRecorded record{start.callId, start.command, "running", start.background,
                                 start.sandbox};
  if (!start.cwd.empty() && start.cwd != roots.paths().front())
    record.cwd = roots.nameOf(start.cwd);
  for (const ShownBuffer& buffer : start.buffers)
    record.unsaved.push_back(roots.nameOf(buffer.path));
  return record;
}

CommandEvidence judge(const events::CommandRecorded& record,
                      std::optional<std::vector<std::string>> changed) {
  CommandEvidence evidence{record};
  if (record.background) {
    evidence.reason = "It ran in the background, so it saw no one state of the files.";
  } else if (record.besideBuild) {
    evidence.reason = "You built while it ran, so it may have used your outputs.";
  } else if (!changed) {
    evidence.reason = "The state that it saw has been pruned, or was of other folders.";
  } else {
    evidence.changedSince = std::move(*changed);
    evidence.current = evidence.changedSince.empty();
  }
  return evidence;
}

void CommandRecords::add(call::SessionContext& session, events::CommandRecorded record) {
  session.record(record);
  ++added_;
  if (const auto known = sessions_.find(session.id()); known != sessions_.end()) {
    known->second.push_back(std::move(record));
  }
}

Task<std::vector<events::CommandRecorded>> CommandRecords::all(call::SessionContext& session) {
  if (const auto known = sessions_.find(session.id()); known != sessions_.end()) {
    co_return known->second;
  }
  const uint64_t addedBefore = added_;
  std::vector<events::CommandRecorded> records;
  std::vector<std::string> types = events::typesOf<events::CommandRecorded>();
  std::function<void(const events::Event&)> visit = [&](const events::Event& event) {
    records.push_back(events::decode<events::CommandRecorded>(event.data));
  };
  co_await session.replay(std::move(types), std::move(visit));
  // One that ended meanwhile may be missing.
  if (added_ == addedBefore) sessions_[session.id()] = records;
  co_return records;
}

}  // namespace lockstep::review
