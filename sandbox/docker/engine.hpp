#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "sandbox/child.hpp"
#include "sandbox/docker/docker.hpp"
#include "sandbox/host.hpp"

namespace lockstep::sandbox::docker {

using Words = std::vector<std::string>;
using Progress = std::function<void(const std::string&)>;

/// A container engine's command-line client, and all that differs between Docker and podman.
class Engine {
 public:
  /// Throws `sandboxUnavailable` unless the engine answers and has the runtime.
  static Task<Engine> connect(const Host& host, const Options& options, std::stop_token stop);

  /// The options of `run` that do not depend on a policy.
  const Words& confinement() const { return confinement_; }
  /// A rootless engine can do so only if it was handed the cpu controller.
  bool limitsProcessors() const { return limitsProcessors_; }
  /// The cause and fix of a container's failure to start, as far as they are known.
  std::string explain(std::string complaint) const;
  /// A name that tells a later server whether the container's owner still lives.
  std::string newName() const;

  /// Its input is a pipe. It outlives the server, so that it can pass on the end of that input.
  std::unique_ptr<Child> attach(const Words& words, Output output) const;

  Task<bool> hasImage(std::string image, std::stop_token stop) const;
  Task<> pull(std::string image, Progress progress, std::stop_token stop) const;
  Task<std::string> mainProcessOf(std::string name, std::stop_token stop) const;
  /// A failure is ignored.
  Task<> remove(std::string name) const;

 private:
  Engine(Path program, const Host& host);

  Command commandFor(const Words& words) const;
  Task<Captured> run(Words words, std::stop_token stop) const;
  /// Returns the client's output. If it fails, throws with its error text.
  Task<std::string> require(Words words, std::stop_token stop) const;
  /// Also learns what kind of engine this is.
  Task<Words> ownOptions(const Options& options, std::stop_token stop);
  Task<> removeAbandoned(std::stop_token stop) const;

  /// As the settings name it.
  Path program_;
  UntrustedFolders untrusted_;
  Path storage_;
  /// Shared by the servers of one state folder on one machine.
  std::string namePrefix_;
  Words confinement_;
  bool limitsProcessors_ = true;
  bool fromSnap_ = false;
};

/// The part of a client's output that says why it failed.
std::string complaintIn(std::string_view output);

/// The next line without its break, or nothing at the end of the stream. It reads no further.
Task<std::optional<std::string>> readLine(async::Stream& stream, std::stop_token stop);

}  // namespace lockstep::sandbox::docker
