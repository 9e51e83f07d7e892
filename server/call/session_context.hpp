#pragma once

#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/async/task.hpp"
#include "server/config/settings.hpp"
#include "server/events/event.hpp"

namespace lockstep::call {

enum class Answer { allow, allowSession, allowAlways, deny };

/// A question for the user, logged as `approval.requested`.
struct Question {
  struct Choice {
    Answer answer;
    std::string label;
  };

  std::string callId;
  std::string title;
  std::vector<Choice> choices = {{Answer::allow, "Allow once"}, {Answer::deny, "Deny"}};
  /// More members for the event: `diff`, `hunks`, `command`, `permissions`.
  Json details;
};

struct Consent {
  Answer answer = Answer::allow;
  /// False if policy allowed the call without a question.
  bool asked = false;
  std::string reason;
  /// The ids of the accepted hunks, if the user chose among them. All are among those offered.
  std::optional<std::vector<std::string>> hunks;

  bool allowed() const { return answer != Answer::deny; }
};

enum class Level { info, warning, error };
enum class DeltaKind { text, reasoning, output };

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

  /// Appends an event, with provider keys redacted, and shows it to the front end. Throws `ioError`
  /// if the log cannot be written.
  virtual void record(std::string_view type, Json data) = 0;
  /// Records a `notice`. Never throws.
  virtual void notice(Level level, std::string_view message) = 0;
  /// Shows text that is not logged piece by piece. Pieces are joined, and command output that the
  /// front end is too slow for is dropped with a note, so this never waits and never grows.
  virtual void stream(DeltaKind kind, std::string_view text, const std::string& callId) = 0;

  /// Visits the logged events of these types in order, with large strings read back in. The visitor
  /// runs on the pool.
  virtual Task<> replay(std::vector<std::string> types,
                        std::function<void(const events::Event&)> visit) = 0;

  /// Waits for the user. If stopped first, it withdraws the question and throws `Cancelled`.
  virtual Task<Consent> ask(Question question, std::stop_token stop) = 0;
};

}  // namespace lockstep::call
