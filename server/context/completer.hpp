#pragma once

#include <memory>
#include <stop_token>
#include <string>

#include "base/async/task.hpp"
#include "protocol/json_reader.hpp"

namespace lockstep::extensions {
class Extensions;
}
namespace lockstep::tree {
class Watchers;
}
namespace lockstep::view {
class View;
}

namespace lockstep::context {

/// Suggests what may follow an `@`. Language servers and MCP servers are asked in the background:
/// what they say too late for one answer serves the next. Making one costs nothing.
class Completer {
 public:
  /// The arguments must outlive it.
  Completer(view::View& view, tree::Watchers& watchers, extensions::Extensions& extensions);
  Completer(const Completer&) = delete;
  Completer& operator=(const Completer&) = delete;
  ~Completer();

  /// The result of `context/complete`.
  Task<Json> complete(const JsonReader& params, std::stop_token stop);
  /// Await it before destroying this.
  Task<> shutdown();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lockstep::context
