#pragma once

#include <string>
#include <vector>

#include "server/commands/commands.hpp"
#include "server/edits/files.hpp"
#include "server/index/index.hpp"
#include "server/review/review.hpp"

namespace lockstep::drafts {
class Layer;
}

namespace lockstep::view {

/// What all views of a project have in common. It outlives them.
struct Shared {
  const config::Settings& settings;
  const config::Paths& paths;
  secrets::Redactor& redactor;
  /// The environment variables that hold providers' keys.
  std::vector<std::string> keyVariables;
  /// Null unless this process holds a draft, whose files then lie at the workspace's path.
  drafts::Layer* layer = nullptr;
  checkpoints::Store store{paths.checkpoints(),
                           static_cast<uint64_t>(settings.checkpointStoreBytes)};
  tree::Watchers watchers{};
};

/// The files that a session works on, with all that reads, tracks and runs commands on them. Each
/// `Call` carries one. Every part starts its work on first use.
class View {
 public:
  View(Shared& shared, const std::vector<Path>& roots);

  edits::Files files;
  index::Index index;
  review::Review review;
  const commands::Services services;
  commands::Commands commands{services};

  /// The first root. Throws `notFound` if the editor has opened no folder.
  const Path& root() const;

  /// Call before files are read for the model: a draft is pinned, and secrets are learnt.
  Task<> catchUp(call::SessionContext& session, std::stop_token stop);

  /// Takes up new settings. No turn may be running.
  void settingsChanged();

  Task<> closeSession(call::SessionContext& session);
  /// After every `closeSession`, and before destruction.
  Task<> shutdown();
};

}  // namespace lockstep::view
