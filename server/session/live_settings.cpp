#include "server/session/live_settings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "server/config/caps.hpp"
#include "server/config/decode.hpp"
#include "server/config/load.hpp"
#include "server/policy/allowance.hpp"

namespace lockstep::session {
namespace {

std::vector<std::string> differingKeys(const Json& one, const Json& other) {
  std::set<std::string> keys;
  for (const Json* side : {&one, &other}) {
    for (const Json::Member& member : side->members()) {
      if (one[member.key] != other[member.key]) keys.insert(member.key);
    }
  }
  return {keys.begin(), keys.end()};
}

bool differsInFoundations(const Json& one, const Json& other) {
  const auto differs = [&](std::string_view key) { return one[key] != other[key]; };
  return differs("sandbox") || differs("checkpoints") || differs("mcpServers") ||
         differs("extensions") || one["edits"]["editorTimeout"] != other["edits"]["editorTimeout"];
}

std::string policyOf(const config::Settings& settings) {
  return settings.sources.files.empty() ? "" : settings.sources.files.front();
}

}  // namespace

LiveSettings::LiveSettings(const config::Paths& paths, config::Settings settings)
    : paths_(paths),
      current_(std::move(settings)),
      built_(current_.values),
      builtPolicy_(policyOf(current_)),
      firstWarnings_(current_.warnings) {}

config::Settings LiveSettings::load() const {
  const config::Sources& sources = current_.sources;
  config::Settings fresh = config::loadSettings(paths_, sources.root, sources.editorOptions);
  addAllowances(fresh);
  return fresh;
}

config::Settings LiveSettings::lastGoodUnderNewPolicy() const {
  const config::Sources& sources = current_.sources;
  config::Settings capped;
  capped.values = current_.values;
  capped.origins = current_.origins;
  capped.sources = sources;
  capped.sources.allowances.clear();
  config::applyTeamPolicy(capped, paths_.teamPolicy);
  config::decodeValues(capped, paths_, sources.root);
  addAllowances(capped);
  return capped;
}

void LiveSettings::addAllowances(config::Settings& settings) const {
  const config::Sources& sources = current_.sources;
  for (const std::string& permission : sources.allowances) {
    try {
      policy::allowForRun(settings, paths_, sources.root, permission);
    } catch (const Failure& failure) {
      settings.warnings.push_back(
          fmt::format("--allow {} no longer holds. {}", permission, failure.what()));
    }
  }
}

void LiveSettings::readChangedFiles(Changes& changes) {
  config::Settings fresh = load();
  ++revision_;
  changedKeys_.clear();
  brokenBy_.clear();
  if (!fresh.errors.empty() && current_.errors.empty()) {
    brokenBy_ = std::move(fresh.errors);
    const bool policyChanged = policyOf(fresh) != policyOf(current_);
    current_.sources.files = fresh.sources.files;
    if (!policyChanged) return;
    // Otherwise a user could hold off the team's policy by leaving a file broken.
    fresh = lastGoodUnderNewPolicy();
    if (!fresh.errors.empty()) return;
  }
  const bool wasBroken = !current_.errors.empty();
  changedKeys_ = differingKeys(current_.values, fresh.values);
  changes.providers = current_.values["providers"] != fresh.values["providers"] ||
                      current_.keyProxy != fresh.keyProxy;
  changes.foundations = changes.confinement = wasBroken;
  if (wasBroken) {
    // Nothing has run on them.
    built_ = fresh.values;
    builtPolicy_ = policyOf(fresh);
  } else if (differsInFoundations(built_, fresh.values) || builtPolicy_ != policyOf(fresh)) {
    waiting_ = fresh;
    fresh.sandbox = current_.sandbox;
    // A secret cannot wait: a rewrite or another session may be about to read it.
    for (const std::string& pattern : waiting_->sandbox.sensitive) {
      if (std::ranges::count(fresh.sandbox.sensitive, pattern) == 0)
        fresh.sandbox.sensitive.push_back(pattern);
    }
    fresh.team = current_.team;
    fresh.editorTimeout = current_.editorTimeout;
    fresh.checkpointStoreBytes = current_.checkpointStoreBytes;
    fresh.checkpointFileBytes = current_.checkpointFileBytes;
  } else {
    waiting_.reset();
  }
  current_ = std::move(fresh);
}

LiveSettings::Changes LiveSettings::refresh(bool idle) {
  Changes changes;
  const config::Sources& sources = current_.sources;
  if (config::readSourceFiles(paths_, sources.root) != sources.files) readChangedFiles(changes);
  if (!waiting_ || !idle) return changes;

  changes.foundations = true;
  changes.confinement =
      built_["sandbox"] != waiting_->values["sandbox"] || builtPolicy_ != policyOf(*waiting_);
  built_ = waiting_->values;
  builtPolicy_ = policyOf(*waiting_);
  // A broken file may have been read since.
  waiting_->sources.files = sources.files;
  current_ = std::move(*waiting_);
  waiting_.reset();
  return changes;
}

std::vector<std::string> LiveSettings::warnings() const {
  std::vector<std::string> all;
  if (!brokenBy_.empty()) {
    all.push_back("The last good settings stay in force until this is mended. " +
                  join(brokenBy_, " "));
  }
  if (waiting_) {
    all.emplace_back(
        "Another session is working, so the changes to the sandbox, checkpoints, MCP servers, "
        "extensions or team policy are not in force yet. They hold from the first turn that starts "
        "when no other is running.");
  }
  for (const std::string& warning : current_.warnings) {
    if (std::ranges::find(firstWarnings_, warning) == firstWarnings_.end()) all.push_back(warning);
  }
  return all;
}

}  // namespace lockstep::session
