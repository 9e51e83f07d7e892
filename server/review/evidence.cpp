#include "server/review/evidence.hpp"

#include <functional>
#include <utility>

namespace lockstep::review {

CommandRecord CommandRecord::of(const CommandStart& start, const workspace::Roots& roots) {
  CommandRecord record{{.callId = start.callId,
                        .command = start.command,
                        .outcome = "running",
                        .background = start.background,
                        .sandbox = start.sandbox}};
  for (const ShownBuffer& buffer : start.buffers) {
    record.facts.unsaved.push_back(roots.nameOf(buffer.path));
  }
  return record;
}

CommandRecord CommandRecord::decode(const Json& data) {
  CommandRecord record{{.callId = data["callId"].text(),
                        .command = data["command"].text(),
                        .outcome = data["outcome"].text(),
                        .background = data["background"].boolean(),
                        .sandbox = data["sandbox"]}};
  if (data["exitCode"].isInteger()) record.facts.exitCode = data["exitCode"].integer();
  for (const Json& path : data["unsaved"].items()) record.facts.unsaved.push_back(path.text());
  for (const Json::Member& root : data["state"].members())
    record.state[root.key] = root.value.text();
  return record;
}

Json CommandRecord::toJson() const {
  Json data{{"callId", facts.callId},   {"command", facts.command},
            {"outcome", facts.outcome}, {"background", facts.background},
            {"sandbox", facts.sandbox}, {"unsaved", facts.unsaved}};
  data.setIfPresent("exitCode", facts.exitCode);
  for (const auto& [root, digest] : state) data.edit("state").set(root.native(), digest);
  return data;
}

CommandEvidence CommandRecord::judge(std::optional<std::vector<std::string>> changed) const {
  CommandEvidence evidence = facts;
  if (facts.background) {
    evidence.reason = "It ran in the background, so it saw no one state of the files.";
  } else if (!changed) {
    evidence.reason = "The state that it saw has been pruned, or was of other folders.";
  } else {
    evidence.changedSince = std::move(*changed);
    evidence.current = evidence.changedSince.empty();
  }
  return evidence;
}

void CommandRecords::add(call::SessionContext& session, CommandRecord record) {
  session.record("command.recorded", record.toJson());
  ++added_;
  if (const auto known = sessions_.find(session.id()); known != sessions_.end()) {
    known->second.push_back(std::move(record));
  }
}

Task<std::vector<CommandRecord>> CommandRecords::all(call::SessionContext& session) {
  if (const auto known = sessions_.find(session.id()); known != sessions_.end()) {
    co_return known->second;
  }
  const uint64_t addedBefore = added_;
  std::vector<CommandRecord> records;
  std::vector<std::string> types = {"command.recorded"};
  std::function<void(const events::Event&)> visit = [&](const events::Event& event) {
    records.push_back(CommandRecord::decode(event.data));
  };
  co_await session.replay(std::move(types), std::move(visit));
  // One that ended meanwhile may be missing.
  if (added_ == addedBefore) sessions_[session.id()] = records;
  co_return records;
}

}  // namespace lockstep::review
