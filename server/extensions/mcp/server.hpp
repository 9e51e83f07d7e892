#pragma once

#include <map>

#include "server/extensions/mcp/prompts.hpp"
#include "server/extensions/program.hpp"

namespace lockstep::extensions {

/// The client's side of one MCP server: its tools, prompts and resources, in whichever revision of
/// the protocol it speaks.
class McpServer final : public Program {
 public:
  using Program::Program;

  /// Lists its tools again, if it has said that they changed. A failure keeps the old list.
  Task<> refreshTools(std::stop_token stop);

  /// Whether it has yet to start, or has said that its tools can change.
  bool mayGainTools() const {
    return !everStarted() || capabilities_["tools"]["listChanged"].boolean();
  }

  /// Lists its prompts, unless they are known or it has never started.
  Task<> refreshPrompts(std::stop_token stop);
  const std::vector<McpPrompt>& prompts() const { return prompts_; }
  /// `arguments` is what the user typed after the prompt's name.
  Task<Expansion> getPrompt(McpPrompt prompt, std::string arguments, std::stop_token stop);
  /// Lists its resources, if it has said that it has any.
  Task<> refreshResources(std::stop_token stop);
  const std::vector<ResourceSummary>& resources() const { return resources_; }
  /// With an empty `uri`, the list of its resources.
  Task<Attached> readResource(std::string uri, std::stop_token stop);

 private:
  /// A request that the server may report progress on, or ask the user about.
  struct RunningCall {
    RunningCall(const call::Call* served, const std::stop_token& stop)
        : call(served), deadline(stop) {}

    /// Null for a prompt or a resource.
    const call::Call* call;
    async::Deadline deadline;
    std::chrono::steady_clock::time_point since = std::chrono::steady_clock::now();
    /// Held while the user is being asked.
    async::Mutex asking;
    size_t forms = 0;
  };

  Task<std::shared_ptr<Connection>> connect(const ProgramSpec& resolved,
                                            std::stop_token stop) override;
  Task<> handshake(Connection& connection, std::stop_token stop) override;
  std::string pingMethod() const override;
  Json withMetadata(Json params) const override;

  Task<> discover(Connection& connection, std::stop_token stop);
  Task<> initialize(Connection& connection, std::stop_token stop);
  Task<> subscribe(Connection& connection);

  Task<Json::Array> listAll(Connection& connection, std::string method, std::string member,
                            size_t most, std::stop_token stop);
  Task<Json::Array> listOnRequest(std::string method, std::string member, size_t most,
                                  std::stop_token stop);
  Task<> listTools(Connection& connection, std::stop_token stop);

  Task<call::Result> callTool(const std::string& ownName, const call::Call& call);
  Task<> endCall(int64_t token);
  Task<Json> exchange(std::string method, Json params, RunningCall& running);
  Task<Json> provideInput(const Json& wanted, RunningCall& running);
  Task<Json> elicitForLatestCall(Json params, std::stop_token stop);
  Task<Json> elicit(Json params, RunningCall& running, std::stop_token stop);
  Task<Json> listRoots() const;
  void onProgress(const Json& params);

  /// Whether the latest connection speaks `statelessVersion`.
  bool stateless_ = false;
  Json capabilities_;
  bool toolsChanged_ = false;
  bool promptsChanged_ = false;
  std::vector<McpPrompt> prompts_;
  std::vector<ResourceSummary> resources_;
  /// By progress token.
  std::map<int64_t, RunningCall*> running_;
  int64_t lastToken_ = 0;
};

}  // namespace lockstep::extensions
