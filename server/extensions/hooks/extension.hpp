#pragma once

#include <deque>
#include <map>
#include <memory>

#include "server/extensions/foreign_tool.hpp"
#include "server/extensions/hooks/extension_api.hpp"
#include "server/policy/rules.hpp"

namespace lockstep::extensions {

/// One extension: a program that hooks into turns and tool calls, and may add tools. A hook that it
/// has not registered does nothing. Hooks fail closed: one that it has registered, or might once
/// started, throws unless it gets a valid answer.
///
/// A process is sent one request at a time, so that a simple loop can serve it. Sessions share one
/// process. But that loop is blocked while it waits for a user's answer, so another session that
/// needs the extension then gets a process of its own, and keeps it until the session closes.
class Extension final : public Program {
 public:
  Extension(const Services& services, ProgramSpec spec);

  /// Whether it has registered the hook or, before its first start, is allowed to.
  bool mayHook(const std::string& hook) const;
  /// Whether turns and calls must stop while it is down, because it may have hooks or overrides.
  bool isRequired() const;
  ExtensionApi& api() { return api_; }

  /// Text for the system prompt.
  Task<std::string> beforeTurn(call::SessionContext& session, std::stop_token stop);
  Task<std::optional<policy::Verdict>> checkCall(const call::Call& call,
                                                 const policy::Intent& intent);
  Task<> filterResult(const call::Call& call, Json& result, std::stop_token stop);
  void sendEvent(call::SessionContext& session, const events::Event& event);

  /// Replaces the built-in tools that it overrides.
  void applyOverrides(call::Toolset& builtIn);

  /// Forgets the session. Returns its own process, if it has one, for the caller to close.
  std::unique_ptr<Extension> releaseSession(const call::SessionContext& session);
  Task<> close() override;

 private:
  Task<std::shared_ptr<Connection>> connect(const ProgramSpec& resolved,
                                            std::stop_token stop) override;
  Task<> handshake(Connection& connection, std::stop_token stop) override;

  void registerHooks(const JsonReader& answer);
  void registerTools(const JsonReader& answer);
  bool wantsEvent(const std::string& type) const;
  ToolRunner toolRunner();

  Extension& processFor(const call::SessionContext& session);
  Task<> tryOwnProcess(const call::SessionContext& session, std::stop_token stop);
  Task<Extension*> awaitIdleProcess(const call::SessionContext& session, std::stop_token stop);

  /// Returns null if the extension has not registered the hook.
  Task<Json> hook(std::string name, Json params, call::SessionContext& session,
                  std::stop_token stop);
  Task<Json> requestForSession(std::string method, Json params, call::SessionContext& session,
                               std::stop_token stop);
  Task<call::Result> runTool(const std::string& ownName, const call::Call& call);

  std::vector<std::string> hooks_;
  std::vector<std::string> events_;
  /// The schema that it gave for each built-in tool that it replaces.
  std::map<std::string, Json> overrides_;
  /// Events that came while it was starting.
  std::deque<Json> backlog_;
  ExtensionApi api_;
  /// By session id.
  std::map<std::string, std::unique_ptr<Extension>> ownProcesses_;
};

}  // namespace lockstep::extensions
