#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "server/far/home.hpp"
#include "server/targets/job.hpp"

namespace lockstep::targets {

/// One Job and its pod, by way of the user's `kubectl`.
class Pod {
 public:
  using Progress = std::function<void(const std::string& message)>;

  Pod(const far::Home& home, Target target);

  /// Makes the Job and waits until its pod runs, for as long as a quota or the scheduler holds it
  /// back. Returns the words that run a command in it. Await `remove` even if this throws.
  Task<std::vector<std::string>> start(Progress tell, std::stop_token stop);
  /// Once the connection to it is lost. Nothing if the cluster knows of no cause.
  Task<std::optional<std::string>> whyLost();
  /// Never throws. If it fails, the Job's own deadline and time to live remove it.
  Task<> remove();

 private:
  std::vector<std::string> commandOf(const std::vector<std::string>& words) const;
  Task<Json> kubectl(std::vector<std::string> words, std::string input, std::stop_token stop);
  /// If there is no pod, and `askJob`, it finds out why.
  Task<PodState> look(bool askJob, std::stop_token stop);
  Task<PodState> create(std::stop_token stop);

  const far::Home& home_;
  Target target_;
  Cluster cluster_;
  std::string job_;
  /// Set once there is one.
  std::string pod_;
};

}  // namespace lockstep::targets
