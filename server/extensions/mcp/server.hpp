#pragma once

#include <map>

#include "server/extensions/program.hpp"

namespace lockstep::extensions {

/// The client's side of one MCP server, of which Lockstep uses the tools.
class McpServer final : public Program {
 public:
  using Program::Program;

  /// Lists its tools again, if it has said that they changed. A failure keeps the old list.
  Task<> refreshTools(std::stop_token stop);

 private:
  /// A call that the server may report progress on.
  struct RunningCall {
    const call::Call* call;
    async::Deadline* deadline;
    std::chrono::steady_clock::time_point since;
  };

  Task<std::shared_ptr<Connection>> connect(const ProgramSpec& resolved,
                                            std::stop_token stop) override;
  Task<> handshake(Connection& connection, std::stop_token stop) override;

  Task<> listTools(Connection& connection, std::stop_token stop);
  Task<call::Result> callTool(const std::string& ownName, const call::Call& call);
  Task<Json> listRoots() const;
  void onProgress(const Json& params);

  bool toolsChanged_ = false;
  /// By progress token.
  std::map<int64_t, RunningCall> running_;
  int64_t lastToken_ = 0;
};

}  // namespace lockstep::extensions
