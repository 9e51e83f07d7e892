#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "protocol/json.hpp"

namespace lockstep::config {

/// From the loosest to the tightest.
enum class Mode { automatic, ask, plan };
enum class Decision { allow, ask, deny };
/// With `mergeRetry` a stale patch is rejected, and that turn's later ones are merged.
enum class OnStale { mergeRetry, reject, merge };
/// How hard a model thinks.
enum class Effort { off, low, medium, high, max };

std::string_view modeName(Mode mode);
std::string_view decisionName(Decision decision);
/// In the order of the enums.
const std::vector<std::string>& modeNames();
inline const std::vector<std::string>& namesOf(Mode /*type*/) { return modeNames(); }
const std::vector<std::string>& namesOf(Decision /*type*/);
const std::vector<std::string>& namesOf(Effort /*type*/);
/// Nothing if it is not one of the names.
std::optional<Effort> effortNamed(std::string_view name);

/// What the user wrote for one provider. A preset of the same name fills in what is missing.
struct ProviderSettings {
  std::optional<std::string> api;
  std::optional<std::string> baseUrl;
  std::optional<std::string> apiKeyEnv;
  /// A shell command that prints the key.
  std::optional<std::string> apiKeyCommand;
  std::optional<int64_t> contextWindow;
  std::optional<int64_t> maxOutputTokens;
  std::map<std::string, std::string> headers;
  /// Members added to every request's body, such as `thinking` or `reasoning_effort`.
  Json extraBody;
  std::optional<std::string> httpProxy;
  std::optional<Path> caFile;
  std::optional<std::string> auth;
  std::optional<std::string> region;
  std::optional<std::string> project;
  int maxRetries = 4;
  /// How long a stream may stay silent.
  std::chrono::milliseconds stallTimeout = std::chrono::minutes(5);
};

struct Rule {
  std::string tool;
  std::optional<std::string> match;
  Decision decision = Decision::ask;
};

struct DockerSettings {
  std::string command = "docker";
  std::string image = "ubuntu:24.04";
  std::vector<std::string> setupCommands;
  std::string workDir = "/workdir";
  std::map<std::string, std::string> env;
  int64_t memoryMb = 2048;
  double cpus = 2;
  std::optional<std::string> runtime;
  std::vector<int> publishPorts;
};

/// Off, the host's whole network, or some hosts through the proxy.
struct NetworkAccess {
  bool all = false;
  std::vector<std::string> hosts;
};

struct SandboxLimits {
  std::optional<int64_t> memoryMb;
  std::optional<int64_t> processes;
  std::optional<int64_t> tmpMb;
};

struct SandboxSettings {
  /// To try in order.
  std::vector<std::string> backends = {"auto"};
  /// Absolute: `~` and relative paths are already resolved.
  std::vector<Path> read;
  std::vector<Path> write;
  /// Patterns beyond the built-in ones.
  std::vector<std::string> sensitive;
  std::vector<std::string> passEnv;
  NetworkAccess network;
  /// The `git` permission needs no approval.
  bool git = false;
  /// What `lockstep run --allow` has granted, in the words of an approval.
  std::vector<std::string> granted;
  SandboxLimits limits;
  DockerSettings docker;
};

/// What the machine's administrator allows. A list that is absent allows everything. The settings
/// are already within it; `team.hpp` holds later choices to it.
struct TeamPolicy {
  /// Empty if there is no policy.
  Path file;
  std::optional<std::vector<std::string>> providers;
  std::optional<std::vector<std::string>> hosts;
  std::optional<std::vector<std::string>> modes;
  std::optional<std::vector<std::string>> targets;
  std::vector<Rule> denyRules;
  bool mcp = true;
  bool extensions = true;
  bool packages = true;
  bool unaskedGit = true;
};

/// What the settings were made from, so that a change can be noticed and they can be made again.
struct Sources {
  Path root;
  Json editorOptions;
  /// As `lockstep run --allow` was given them.
  std::vector<std::string> allowances;
  /// The bytes of the files, or why they could not be read. The team policy's come first.
  std::vector<std::string> files;
};

/// The effective settings. A running server replaces them between turns (`LiveSettings`), so work
/// on another thread takes a copy of what it needs.
struct Settings {
  std::optional<std::string> model;
  std::map<std::string, ProviderSettings> providers;
  /// Send model requests through `lockstep proxy`, which alone holds the keys.
  bool keyProxy = false;
  Mode mode = Mode::automatic;
  int64_t maxSteps = 200;
  std::optional<Effort> effort;
  /// US dollars in one turn.
  std::optional<double> maxCost;
  OnStale onStale = OnStale::mergeRetry;
  /// How long to wait for the editor to answer `workspace/applyEdit`.
  std::chrono::milliseconds editorTimeout = std::chrono::seconds(10);
  std::vector<Rule> rules;
  SandboxSettings sandbox;
  int64_t checkpointStoreBytes = int64_t{1024} << 20;
  int64_t checkpointFileBytes = int64_t{32} << 20;
  TeamPolicy team;
  Sources sources;

  /// All of the above as merged JSON, with the sections that other folders decode themselves.
  Json values;
  /// The file or option that last set each dotted key.
  std::map<std::string, std::string> origins;
  std::vector<std::string> warnings;
  /// While there is one, no turn or command runs: a broken file may have been meant to forbid it.
  std::vector<std::string> errors;

  /// Throws `denied`, naming the errors, if there are any.
  void requireValid() const;
};

}  // namespace lockstep::config
