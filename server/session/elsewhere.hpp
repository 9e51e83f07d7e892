#pragma once

#include <optional>
#include <stop_token>
#include <string>

#include "base/async/task.hpp"
#include "server/events/approvals.hpp"
#include "server/review/messages.hpp"
#include "server/review/net_change.hpp"

namespace lockstep::session {

/// What the agent does between a turn's start and its end.
struct Work {
  enum class Kind { answer, call, compact };

  Kind kind = Kind::answer;
  /// For a call.
  std::string name;
  Json arguments;
};

/// Does a session's work on another machine.
class Elsewhere {
 public:
  Elsewhere() = default;
  Elsewhere(const Elsewhere&) = delete;
  Elsewhere& operator=(const Elsewhere&) = delete;
  virtual ~Elsewhere() = default;

  /// As `Session::perform`. When it ends, the log and the files here have all that was done.
  virtual Task<Json> perform(Work work, std::stop_token stop) = 0;

  /// Whether that machine is writing the log, so that the open questions are its own.
  virtual bool hasLog() const = 0;
  virtual bool awaitsUser() const = 0;
  /// These two need `hasLog`.
  virtual Task<> respond(std::string approvalId, events::Consent consent) = 0;
  virtual Task<> answer(std::string questionId, std::optional<std::string> answer) = 0;

  /// The log also has the changes that stayed there. This leaves those out, and blocks.
  virtual review::ChangesByPath thoseThatCameHome(review::ChangesByPath logged) const = 0;
  /// The commands that ran there, and whether they still describe the files here.
  virtual Task<review::EvidenceResult> evidence() = 0;
  virtual Task<> close() = 0;
};

}  // namespace lockstep::session
