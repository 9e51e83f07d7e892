#include "server/commands/stand_ins.hpp"

#include <fcntl.h>

namespace lockstep::commands {

Path StandIns::fileFor(const Path& target, const std::string& text, const Path& folder) {
  if (const auto known = byTarget_.find(target.native());
      known != byTarget_.end() && known->second.text == text) {
    return known->second.file;
  }
  if (targetByName_.empty()) {
    makePrivateFolders(folder);
    notifier_.add(folder, tree::Interest::opens);
  }
  // A running command may have the old one, so it is never written again.
  const std::string name = std::to_string(targetByName_.size());
  writeAll(openFile(folder / name, O_WRONLY | O_CREAT | O_TRUNC).get(), text, "a stand-in");
  catchUp();
  targetByName_[name] = target;
  return (byTarget_[target.native()] = {folder / name, text}).file;
}

StandIns::Opened StandIns::watch() {
  catchUp();
  Opened opened = std::make_shared<std::set<Path>>();
  watching_.push_back(opened);
  return opened;
}

void StandIns::catchUp() {
  std::erase_if(watching_, [](const auto& watcher) { return watcher.expired(); });
  for (const tree::Notifier::Notice& notice : notifier_.drain().notices) {
    const auto target = targetByName_.find(notice.name);
    if (target == targetByName_.end()) continue;
    for (const auto& watcher : watching_) watcher.lock()->insert(target->second);
  }
}

}  // namespace lockstep::commands
