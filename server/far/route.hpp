#pragma once

#include <chrono>
#include <functional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/async/task.hpp"

namespace lockstep::far {

/// Raised when a change to the link or to the roles makes two builds of one version incompatible.
inline constexpr int linkVersion = 1;
/// `lockstep --far` prints `greeting()`, and `lockstep --far ROLE NAME` is a far server.
inline constexpr std::string_view farOption = "--far";
std::string greeting();

enum class CopyAnswer { agreed, declined, nobodyToAsk };
using OfferCopy = std::function<Task<CopyAnswer>(std::string question, std::stop_token stop)>;

/// How to reach a far server, and what to ask of it.
struct Route {
  /// Given one more word, `sh`, it runs that on the far machine with its input and output joined to
  /// ours: `ssh HOST`, `kubectl exec -i POD --`.
  std::vector<std::string> command;
  /// Far folders that must exist. `~/` and relative paths are resolved there.
  std::vector<std::string> folders;
  /// What the far process does with the link; see `cli/far.cpp`.
  std::string role = "serve";
  /// Up to 16 hex digits; random if empty. A far server ends an earlier one of the same name, which
  /// may not have noticed that its connection is gone.
  std::string name;
  /// A link that is silent for this long has been lost. Logging in may take twice as long.
  std::chrono::seconds timeout{30};
  /// Asked before Lockstep is copied to a machine that lacks it. If empty, it is never copied.
  OfferCopy offerCopy;
  /// Told of slow steps, and of text that was skipped. May be empty.
  std::function<void(const std::string& message)> onProgress;

  /// The command, for messages.
  std::string label() const;
};

/// Splits a command at spaces, with a shell's quotes and backslashes, and expands nothing. Throws
/// `invalidArguments` if it is empty, over 16 KiB, or ends inside a quote.
std::vector<std::string> splitCommand(std::string_view command);

}  // namespace lockstep::far
