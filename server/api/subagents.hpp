#pragma once

#include <list>
#include <map>
#include <memory>
#include <string>

#include "server/api/host.hpp"
#include "server/api/windows.hpp"
#include "server/call/subagents.hpp"

namespace lockstep::api {

/// Starts the sub-agents of this process's sessions, within the limit, and merges or discards their
/// drafts. No front end is sent a sub-agent's events until it opens that session.
///
/// Sessions open and close one at a time, and a close waits for the session's turn. So a parent's
/// call never waits for a child to close, nor past a cancel for one to open.
class Subagents final : public call::Subagents {
 public:
  /// `methods` are the host's. They must outlive this.
  Subagents(Host& host, session::Sessions& sessions, Windows& windows,
            const std::map<std::string, Method>& methods);

  size_t limit() const override;
  std::optional<std::string> checkModel(const call::Call& call, const std::string& model) override;
  Task<Report> run(const call::Call& call, Assignment assignment) override;
  Task<std::unique_ptr<call::Action>> prepareMerge(const call::Call& call,
                                                   std::string sessionId) override;
  Task<std::unique_ptr<call::Action>> prepareDiscard(const call::Call& call,
                                                     std::string sessionId) override;

  /// Before drafts are left, so that no parent takes its child's end for a result and goes on.
  Task<> cancelParents();
  /// After every parent has closed.
  Task<> shutdown() { return background_.join(); }

 private:
  class Finishing;
  class Discarding;
  /// Work that goes on if the call that waits for it is cancelled.
  struct Detached;

  std::shared_ptr<session::Session> parentOf(const call::Call& call) const;
  Task<> awaitPlace(const call::Call& call);
  /// Keeps front ends from following the session, and closes it, unless they open it meanwhile.
  std::shared_ptr<void> hold(const std::string& sessionId);
  Task<> awaitDetached(Task<> work, Task<> ifAbandoned, std::stop_token stop);
  static Task<> runDetached(Task<> work, Task<> ifAbandoned, std::shared_ptr<Detached> state);
  Task<> create(Options options, std::shared_ptr<void> held);
  Task<> request(std::string method, std::string sessionId, std::shared_ptr<void> held);
  Task<> requireOwnDraft(const call::Call& call, std::string sessionId);

  Host& host_;
  session::Sessions& sessions_;
  Windows& windows_;
  const std::map<std::string, Method>& methods_;
  /// The calls that run or wait, in the order of their coming.
  std::list<const call::Call*> calls_;
  async::Condition callEnded_;
  async::TaskGroup background_;
};

}  // namespace lockstep::api
