#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/async/sync.hpp"
#include "sandbox/process.hpp"

namespace lockstep::sandbox {

/// What a child gets beyond its `Command`. The caller keeps owning the descriptors.
struct ChildSetup {
  /// These become descriptors 3, 4 and so on. No others are inherited.
  std::vector<int> descriptors;
  /// Linux namespaces to join, in order.
  std::vector<int> namespaces;
  /// Otherwise it must notice by itself that the server has gone.
  bool killWithServer = true;
};

/// The only code that starts a process. It does no confining: use a `Box`, or `sandbox/host.hpp`.
class Child final : public Process {
 public:
  /// Call it on the loop's thread, since the kernel ties a child's life to its parent thread.
  explicit Child(const Command& command, const ChildSetup& setup = {});
  ~Child() override;

  Streams& streams() override { return streams_; }
  void signal(int number) override;
  Task<Exit> wait(std::stop_token stop) override;

  pid_t pid() const { return pid_; }
  /// Lets it end in its own time instead of being killed on destruction.
  void spare() { spared_ = true; }

 private:
  pid_t pid_ = -1;
  Streams streams_;
  /// Readable once it has ended, where the system has such a thing.
  std::optional<async::Stream> ended_;
  std::optional<Exit> exit_;
  bool spared_ = false;
};

}  // namespace lockstep::sandbox
