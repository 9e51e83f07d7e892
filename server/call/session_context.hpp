#pragma once

#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/async/task.hpp"
#include "server/config/settings.hpp"
#include "server/events/approvals.hpp"
#include "server/events/delta.hpp"
#include "server/events/questions.hpp"
#include "server/events/session.hpp"

namespace lockstep::call {

using events::Answer;
using events::Consent;
using events::DeltaKind;
using events::Level;
/// Its `approvalId` is given when it is asked.
using Question = events::ApprovalRequested;

/// A session, as the tools and services that work for it see it. It stays valid until their
/// `closeSession` has ended.
class SessionContext {
 public:
  SessionContext() = default;
  SessionContext(const SessionContext&) = delete;
  SessionContext& operator=(const SessionContext&) = delete;
  virtual ~SessionContext() = default;

  virtual const std::string& id() const = 0;
  /// The session's folder in the state folder. It is removed with the session.
  virtual const Path& folder() const = 0;
  virtual config::Mode mode() const = 0;
  /// Empty between turns.
  virtual const std::string& turnId() const = 0;
  /// Stops once the user has sent a prompt that the model has yet to read.
  virtual std::stop_token steering() const = 0;

  /// Appends an event, with provider keys redacted, and shows it to the front end. Throws `ioError`
  /// if the log cannot be written.
  virtual void record(events::Payload event) = 0;
  /// Throws `ioError` unless the log has room for this many more bytes.
  virtual void makeRoom(size_t bytes) = 0;
  /// For an event that ends something already begun: it may use the room kept for a full disk.
  virtual void recordClosing(events::Payload event) = 0;
  /// Records a `notice`. Never throws.
  virtual void notice(Level level, std::string_view message) = 0;
  /// Shows text that is not logged piece by piece. Pieces are joined, and command output that the
  /// front end is too slow for is dropped with a note, so this never waits and never grows.
  virtual void stream(DeltaKind kind, std::string_view text, const std::string& callId) = 0;

  /// Visits the logged events of these types in order, with large strings read back in. The visitor
  /// runs on the pool.
  Task<> replay(std::vector<std::string> types, std::function<void(const events::Event&)> visit) {
    return replayAfter(0, std::move(types), std::move(visit));
  }
  virtual Task<> replayAfter(int64_t seq, std::vector<std::string> types,
                             std::function<void(const events::Event&)> visit) = 0;

  /// Waits for the user. If stopped first, it withdraws the question and throws `Cancelled`.
  virtual Task<Consent> ask(Question question, std::stop_token stop) = 0;

  /// Whether a front end that answers questions follows the session.
  virtual bool canAskUser() const = 0;
  /// Gives the question its id, and waits with no timeout. If stopped first, it withdraws the
  /// question and throws `Cancelled`. Throws `unsupported` unless `canAskUser`, and
  /// `invalidArguments` if the question is over its limits.
  virtual Task<events::QuestionResolved> askUser(events::QuestionAsked question,
                                                 std::stop_token stop) = 0;
};

}  // namespace lockstep::call
