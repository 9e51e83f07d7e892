#pragma once

#include <deque>
#include <map>

#include "server/extensions/foreign_tool.hpp"
#include "server/extensions/hooks/desk.hpp"
#include "server/policy/rules.hpp"

namespace lockstep::extensions {

/// One extension, spoken to one request at a time. Each hook does nothing if the extension has not
/// taken it, and throws if it may have and gives no usable answer.
class Extension final : public Program {
 public:
  Extension(const Services& services, ProgramSpec spec);

  /// Whether it has taken the hook. Until it has started, whether it may.
  bool mayHook(const std::string& hook) const;
  /// Whether work must stop while it is down.
  bool guards() const;
  Desk& desk() { return desk_; }

  /// Text for the system prompt.
  Task<std::string> beforeTurn(call::SessionContext& session, std::stop_token stop);
  Task<std::optional<policy::Verdict>> judge(const call::Call& call, const policy::Intent& intent);
  Task<> filter(const call::Call& call, Json& result, std::stop_token stop);
  void tell(call::SessionContext& session, const events::Event& event);

  /// Puts its overrides in the place of built-in tools.
  void replaceIn(call::Toolset& builtIn);

 private:
  Task<std::shared_ptr<Link>> connect(const ProgramSpec& resolved, std::stop_token stop) override;
  Task<> greet(Link& link, std::stop_token stop) override;
  Task<Json> onRequest(const std::string& method, const JsonReader& params) override;
  void onNotification(const std::string& method, const JsonReader& params) override;

  void registerHooks(const JsonReader& answer);
  void registerTools(const JsonReader& answer);
  bool wantsEvent(const std::string& type) const;
  Runner runner();

  /// Null if it has not taken the hook.
  Task<Json> hook(std::string name, Json params, call::SessionContext& session,
                  std::stop_token stop);
  Task<Json> consult(std::string method, Json params, call::SessionContext& session,
                     std::stop_token stop);
  Task<Json> runTool(const std::string& ownName, const call::Call& call);

  std::vector<std::string> hooks_;
  std::vector<std::string> events_;
  /// The schema that it gave for each built-in tool that it replaces.
  std::map<std::string, Json> overrides_;
  /// Events that came while it was starting.
  std::deque<Json> backlog_;
  Desk desk_;
  async::Mutex oneAtATime_;
};

}  // namespace lockstep::extensions
