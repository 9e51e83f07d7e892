#pragma once

#include <memory>
#include <vector>

#include "server/call/subagents.hpp"
#include "server/context/completer.hpp"
#include "server/extensions/extensions.hpp"
#include "server/model/models.hpp"
#include "server/secrets/redactor.hpp"
#include "server/session/live_settings.hpp"
#include "server/session/requests.hpp"
#include "server/view/view.hpp"

namespace lockstep::session {

/// The services that all sessions of one workspace share. Each starts its work on first use.
class Project {
 public:
  Project(config::Paths paths, config::Settings settings, const std::vector<Path>& roots,
          HeldDraft draft = {});

  const config::Paths& paths() const { return paths_; }
  const config::Settings& settings() const { return settings_.current(); }
  const LiveSettings& liveSettings() const { return settings_; }
  /// Takes up what has changed in the settings' files.
  void refreshSettings();
  /// The same, for a turn that starts now. It counts as running while the result lives.
  std::shared_ptr<void> beginTurn();
  const secrets::Redactor& redactor() const { return redactor_; }
  void learnSecrets(const std::vector<std::string>& values) { redactor_.learn(values); }
  model::Models& models() { return models_; }
  extensions::Extensions& extensions() { return extensions_; }
  context::Completer& completer() { return completer_; }
  const HeldDraft& heldDraft() const { return draft_; }
  /// The workspace as this process has it: the real one, or that of the draft which it holds.
  view::View& view() { return live_; }
  /// Its first root. Throws `notFound` if the editor has opened no folder.
  const Path& root() const { return live_.root(); }

  /// Call it before any tool is asked for. What it is given must outlive every session.
  void offerSubagents(call::Subagents& subagents) { subagents_ = &subagents; }
  const call::Toolset& builtInTools();
  /// With those of extensions. There is no session for `tool/list`.
  Task<call::Toolset> tools(call::SessionContext* session, std::stop_token stop);

  /// After every session has closed, and before destruction.
  Task<> shutdown();

 private:
  config::Paths paths_;
  HeldDraft draft_;
  LiveSettings settings_;
  secrets::Redactor redactor_;
  view::Shared shared_;
  view::View live_;
  model::Models models_;
  extensions::Extensions extensions_;
  context::Completer completer_{live_, shared_.watchers, extensions_};
  call::Subagents* subagents_ = nullptr;
  call::Toolset builtInTools_;
  size_t runningTurns_ = 0;
};

}  // namespace lockstep::session
