#pragma once

#include <memory>
#include <string>
#include <vector>

#include "server/call/hooks.hpp"
#include "server/config/check.hpp"
#include "server/extensions/expansion.hpp"
#include "server/extensions/services.hpp"

namespace lockstep::extensions {

/// A template that the user can send as `/name`.
struct PromptSummary {
  std::string name;
  std::string description;
};

/// MCP servers, extensions, skills and prompts, from the settings and from packages. The rest of
/// the server sees them only through this class. Nothing is read or started until a session needs
/// it.
class Extensions final : public call::Hooks {
 public:
  explicit Extensions(const Services& services);
  ~Extensions() override;

  const Services& services() const;
  /// Has the tokens of every stored sign-in redacted, whether or not its server is in use.
  void learnTokens() const;

  /// Ends the programs whose entries have changed or gone, or with `all` every one, and takes up
  /// the new entries. No turn may be running.
  void settingsChanged(bool all);

  /// Starts the MCP servers, and gives them a moment to list theirs.
  Task<std::vector<PromptSummary>> prompts();
  /// What the model is given for `/name`. Nothing if the text names no prompt.
  Task<std::optional<Expansion>> expandPrompt(call::SessionContext& session, std::string text,
                                              std::stop_token stop);
  /// The `mcp:SERVER:URI` of each `@SERVER:URI` in the text.
  std::vector<std::string> mentionedResources(const call::SessionContext& session,
                                              std::string_view text);
  /// Starts the MCP servers and has them list their resources. If stopped, it only ends early.
  Task<> refreshResources(std::stop_token stop);
  /// Those that they listed last.
  std::vector<ResourceSummary> resources();
  Task<Attached> readResource(const call::SessionContext& session, std::string address,
                              std::stop_token stop);
  /// For `lockstep doctor`. It starts every server and extension.
  Task<std::vector<config::Check>> checks();
  /// Gives one session more MCP servers, until it closes. `servers` has the shape of the setting
  /// `mcpServers`. Throws `invalidArguments`. If the team policy has MCP off, it only warns.
  void addMcpServers(call::SessionContext& session, const Json& servers);

  Task<> awaitTool(call::SessionContext& session, std::string name, std::stop_token stop) override;
  Task<call::Toolset> tools(call::SessionContext* session, call::Toolset builtIn,
                            std::stop_token stop) override;
  Task<std::string> beforeTurn(call::SessionContext& session, std::stop_token stop) override;
  Task<std::optional<policy::Verdict>> beforeCall(const call::Call& call,
                                                  const policy::Intent& intent) override;
  Task<Json> afterCall(const call::Call& call, Json result) override;
  bool filtersResults() const override;
  /// Whether an extension may stop a call, or filter its result.
  bool hooksCalls() const;
  void onEvent(call::SessionContext& session, const events::Event& event) override;
  Task<> closeSession(call::SessionContext& session) override;
  Task<> shutdown() override;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lockstep::extensions
