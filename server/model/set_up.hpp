#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/async/task.hpp"
#include "sandbox/untrusted_folders.hpp"
#include "server/config/paths.hpp"
#include "server/config/settings.hpp"

namespace lockstep::model {

/// The questions that lead from no model to a working one. Every front end shows the same.
class SetUp {
 public:
  struct Option {
    std::string value;
    std::string label;
    std::string detail;
  };

  struct Step {
    std::string title;
    /// What helps to answer, or what was wrong with the last answer.
    std::string hint;
    /// With none, the answer is typed.
    std::vector<Option> options;
    /// What an empty answer stands for.
    std::string suggestion;
    bool secret = false;
    /// Set when there are no more questions, and the settings name this model.
    std::optional<std::string> model;
  };

  /// `apiKeyCommand` finds no program in an `untrusted` folder.
  SetUp(config::Paths paths, config::Settings settings, sandbox::UntrustedFolders untrusted);

  /// Looks for keys, and for servers on this machine.
  Task<Step> start(std::stop_token stop);
  /// Takes an option's `value`, or typed text. A wrong answer gets the same question again.
  Task<Step> answer(std::string given, std::stop_token stop);

 private:
  enum class Stage { provider, address, api, name, key, model, modelName, done };

  Step ask(Stage stage, Step step);
  Step again(std::string problem) const;
  Task<Step> takeProvider(std::string name, std::stop_token stop);
  Step askForAddress();
  Step takeAddress(std::string address);
  Step takeName(std::string name);
  Step askForKey();
  Task<Step> takeKey(std::string key, std::stop_token stop);
  /// Adds "/v1" to the address that the user gave, if the server lists its models only there.
  Task<> completeAddress(std::stop_token stop);
  Task<Step> askForModel(std::stop_token stop);
  Step askForModelName(const std::string& hint);
  Step finish(const std::string& model);

  config::Paths paths_;
  config::Settings settings_;
  sandbox::UntrustedFolders untrusted_;
  Stage stage_ = Stage::provider;
  Step asked_;
  std::string provider_;
  /// What the user gave for a provider that the settings do not have yet.
  config::ProviderSettings added_;
};

}  // namespace lockstep::model
