#pragma once

#include <string>
#include <vector>

#include "protocol/json_reader.hpp"

namespace lockstep::events {

/// What one command may do beyond the default sandbox.
struct Permissions {
  std::vector<std::string> read;
  std::vector<std::string> write;
  bool git = false;
  std::vector<std::string> save;
  /// `network: true`.
  bool hostNetwork = false;
  /// `network: [host]`.
  std::vector<std::string> hosts;
  std::vector<int> publish;
  std::vector<int> hostPorts;

  /// For input. Throws `invalidArguments`.
  static Permissions decode(const JsonReader& input);
  /// For the log.
  static Permissions fromJson(const Json& json);
  Json toJson() const;

  /// One phrase for each thing that is opened, such as "write /opt/sdk". A grant remembers these.
  std::vector<std::string> phrases() const;
  /// The options of `lockstep run` that would grant these, as they are typed in a shell.
  std::string asOptions() const;
  bool empty() const { return phrases().empty(); }
};

}  // namespace lockstep::events
